"""The JSON report of `verify` and `bench`: all that the host and the image share."""

from typing import Literal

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
    loosened: list[str] | None = None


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
