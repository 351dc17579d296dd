"""A report as JUnit XML, which GitLab, Buildkite and Jenkins show: a suite for each device, a test for each row."""

import re
from collections import Counter, defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from bench_ci.model.verdict import FAILING, NOTHING_MEASURED, UNSURE, Report, Row
from bench_ci.report.row_text import describe
from bench_ci.util.commits import short

# XML cannot hold these, even escaped, and logs are full of terminal escapes.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(report: Report, strict: bool) -> bytes:
    by_device = defaultdict(list)
    for row in report.rows:
        by_device[row.device].append(row)
    if not report.measured:
        by_device["the whole run"].append(Row("(run)", "(run)", "", "measured", "missing", reason=NOTHING_MEASURED))
    root = Element("testsuites", name="bench-ci")
    root.extend(_suite(device, rows, strict) for device, rows in by_device.items())
    SubElement(root[0], "system-out").text = "\n".join(report.notes)
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode")).encode() + b"\n"


def _suite(device: str, rows: list[Row], strict: bool) -> Element:
    suite, names = Element("testsuite", name=device, tests=str(len(rows))), Counter[str]()
    for row in rows:
        name = f"{row.case} {row.metric}"
        names[name] += 1
        # GitLab shows only one of the tests that share a class and a name.
        name += f" ({names[name]})" if names[name] > 1 else ""
        test = SubElement(suite, "testcase", classname=device, name=name)
        message = f"{row.verdict}: {describe(row)}" + (f" (since {short(row.commit)})" if row.commit else "")
        if outcome := _outcome(row, strict):
            lines = [message, *row.details, *([f"rerun: {row.rerun}"] if row.rerun else [])]
            SubElement(test, outcome, type=row.verdict, message=message).text = "\n".join(lines)
        else:
            SubElement(test, "system-out").text = message
    for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(count, str(len(suite.findall(f"testcase/{tag}"))))
    return suite


def _outcome(row: Row, strict: bool) -> str:
    if row.verdict in FAILING or (strict and row.verdict in UNSURE):
        return "error" if row.verdict == "error" else "failure"
    return "skipped" if row.verdict in ("skipped", *UNSURE) else ""
