"""Writes reports as JUnit XML, for CI."""

from xml.etree import ElementTree

from dlstrata.reports.schema import Report


def render(reports: list[Report]) -> str:
    root = ElementTree.Element("testsuites")
    for report in reports:
        statuses = [result.status for result in report.results]
        # A run can fail with no failed row (--require-gpu), and CI must still show it.
        unexplained = not report.ok and "failed" not in statuses
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=report.stack,
            tests=str(len(statuses) + unexplained),
            failures=str(statuses.count("failed")),
            errors=str(int(unexplained)),
            skipped=str(statuses.count("skipped")),
        )
        for result in report.results:
            case = ElementTree.SubElement(
                suite, "testcase", classname=result.mode, name=result.name, time=str(result.seconds or 0)
            )
            if result.status != "passed":
                tag = "failure" if result.status == "failed" else "skipped"
                ElementTree.SubElement(case, tag, message=_printable(result.reason))
        if unexplained:
            case = ElementTree.SubElement(suite, "testcase", classname=report.stack, name="verify")
            ElementTree.SubElement(case, "error", message=_printable(report.summary))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _printable(text: str | None) -> str:
    """Remove the control characters that a crash log may have, since XML cannot hold them."""
    return "".join(c if c.isprintable() else " " for c in text or "")
