"""Keeping the environment's secrets out of results, logs and messages."""

import json
import os
import re
from collections.abc import Callable
from urllib.parse import quote

HIDDEN = "***"
# Hiding a shorter value, such as "1" or "true", would garble ordinary text and protect nothing.
_SHORTEST_SECRET = 6

_SECRET_NAME = re.compile(
    r"""
      PASSWORD | PASSWD | PASSPHRASE | SECRET | CREDENTIAL | CONNECTION_STRING | WEBHOOK
    | (API|ACCESS|PRIVATE|ACCOUNT)_?KEY
    | TOKEN\d*(_|$)
    | _(KEY|PASS|PWD)$
    | (^|_)(PAT|AUTH|AUTHORIZATION|BEARER|JWT|COOKIE|DSN|CREDS)$
    """,
    re.VERBOSE,
)
_HARMLESS_NAME = re.compile(
    r"""
      (^|_)(BOS|EOS|PAD|UNK|SEP|CLS|MASK|STOP|PER|MAX|NUM|FIRST|NEXT|IMPLICIT)_TOKEN$
    | TOKEN_(BUDGET|COUNT|IDS?|LEN|LENGTH|LIMIT|PER_SEC|RATE|SIZE|TYPE)$
    | (^|_)(CACHE|SORT|DISPATCH)_KEY$
    | (^|_)(PRE|POST|GRAD|CUSTOM|FORWARD|BACKWARD|FUSION)_PASS$
    | _(FILE|PATH|DIR)$
    | _KEY_ID$  # a user name. Hiding one such as `benchmarks` would rename cases
    """,
    re.VERBOSE,
)
_URL_USER = re.compile(r"(?<=://)(?!git@)[^/\s'\"]+(?=@)")
_SIGN_IN = re.compile(rf"{_URL_USER.pattern}@|^[^/\s:]+:[^/\s]*@")  # a proxy may be given without a scheme
# Some package indexes take a token as a part of the path.
_TOKEN_IN_PATH = re.compile(r"(?<=[^/]/)(?=[A-Za-z]*\d)[A-Za-z\d]{16,}(?=/)")
_URL_PARAMETER = re.compile(
    r"([?&][\w.-]{0,40}(?:token|signature|sig|credential|password|secret|key)=)[^&#\s'\"]+", re.I
)


def is_secret(name: str) -> bool:
    """Whether an environment variable with this name is likely to hold a secret."""
    name = name.upper().replace("-", "_")
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def without_credentials(value: str) -> str:
    """An address that still leads to its host."""
    return _URL_PARAMETER.sub(r"\1", _SIGN_IN.sub("", value))


def redact(text: str) -> str:
    """`text` without the values of secret variables, and without the credentials in its URLs."""
    return redactor()(text)


def redactor() -> Callable[[str], str]:
    """`redact` for many texts: it reads the environment once."""
    spellings = {spelling for name in os.environ if is_secret(name) for spelling in _spellings(os.environ[name])}
    indexes = (value for name, value in os.environ.items() if "_INDEX" in name and "://" in value)
    spellings.update(token for value in indexes for token in _TOKEN_IN_PATH.findall(value))
    # Longest first, or a secret that contains another would be left half readable.
    in_order = sorted(spellings, key=len, reverse=True)

    def hide(text: str) -> str:
        for spelling in in_order:
            text = text.replace(spelling, HIDDEN)
        return _URL_PARAMETER.sub(rf"\1{HIDDEN}", _URL_USER.sub(HIDDEN, text)) if "://" in text else text

    return hide


def _spellings(secret: str) -> list[str]:
    """The secret as it is, line by line, and as URLs and JSON escape it."""
    secret = secret.strip()
    if len(secret) < _SHORTEST_SECRET:
        return []
    lines = [line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_SECRET]
    return [secret, *lines, quote(os.fsencode(secret), safe=""), json.dumps(secret)[1:-1]]
