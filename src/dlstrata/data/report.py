"""The JSON report of `verify` and `bench`: all that the host and the image share."""

from typing import Literal
from xml.etree import ElementTree

from pydantic import BaseModel, ConfigDict, Field


class _Open(BaseModel):
    # An image may be newer than the host, and its added fields pass through.
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Device(_Open):
    kind: Literal["cpu", "gpu"]
    name: str


class Result(_Open):
    mode: str
    name: str
    status: Literal["passed", "failed", "skipped"]
    device: Device | None = None
    reason: str | None = None
    evidence: str | None = None
    seconds: float | None = None
    first_step_s: float | None = None
    samples_per_s: float | None = None
    spread: float | None = None
    accuracy: float | None = None
    speedup: float | None = None


class Report(_Open):
    schema_version: Literal[1] = Field(alias="schema")
    ok: bool
    stack: str
    results: list[Result]
    summary: str | None = None
    fastest: str | None = None
    regressions: list[str] | None = None

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]

    def to_json(self) -> dict[str, object]:
        return self.model_dump(by_alias=True, exclude_none=True)


def junit(reports: list[Report]) -> str:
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
    """XML cannot hold the control characters of a crash log."""
    return "".join(c if c.isprintable() else " " for c in text or "")
