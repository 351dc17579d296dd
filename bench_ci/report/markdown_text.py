"""Users' text in GitHub's Markdown, where it must stay text: no markup, link, mention or reference."""

import re

_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#]")
_LIST_OR_RULE = re.compile(r"^(\d*)([-+=.)])(?!\d)")
# GitHub finds these after it has read the Markdown, so a backslash does not stop them.
_LINKING = re.compile(r"@|#|:(?=[\w+/-])|www(?=\.)|\bgh(?=-\d)", re.I)
_JOINER = "\u2060"


def _line(words: str, longest: int) -> str:
    cut = words if len(words) <= longest else f"{words[:longest]}…"
    return _INVISIBLE.sub(" ", cut).strip()


def text(words: str, longest: int = 600) -> str:
    unlinked = _LINKING.sub(rf"\g<0>{_JOINER}", _line(words, longest))
    return _LIST_OR_RULE.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", unlinked))


def code(words: str, in_table: bool = False) -> str:
    line = _line(words, 300) or " "
    if in_table:
        # Parsers disagree on whether a backslash before an escaped bar is itself an escape.
        line = line.replace("\\|", f"\\{_JOINER}|").replace("|", "\\|")
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or line.endswith("\\") else f"`{line}`"


def block(lines: list[str], language: str = "") -> str:
    body = "\n".join(_INVISIBLE.sub(" ", line) for line in lines)
    fence = _ticks(body, 3)
    return f"{fence}{language}\n{body}\n{fence}"


def _ticks(words: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", words))])
