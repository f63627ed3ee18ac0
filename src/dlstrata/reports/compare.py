"""Compares two benchmark runs, and separates regressions from noise."""

import math
from dataclasses import dataclass
from pathlib import Path

from dlstrata import files
from dlstrata.errors import BadInput
from dlstrata.reports.schema import Report, Result
from dlstrata.validation import check_format, parse

_LEAST_NOISE = 0.10  # Two runs on one machine differ by more than the steps of one run do.
# The first step is timed only once, and depends on the disk's cache.
_FIRST_STEP_NOISE, _FIRST_STEP_SLACK = 0.5, 1.0


@dataclass(frozen=True)
class Change:
    mode: str
    name: str
    regressed: bool
    text: str


def read(path: Path) -> list[Report]:
    cure = "Give it the output of `invoke bench --json`."
    try:
        value = files.parse_json(files.read_text(path))
    except ValueError as error:
        raise BadInput(f"{path} is not JSON ({error}). {cure}") from None
    table = value if isinstance(value, dict) else {}
    check_format(table.get("schema"), 1, str(path))
    documents = table["reports"] if isinstance(table.get("reports"), list) else [value]
    reports = [parse(Report, document, str(path), cure) for document in documents]
    if not any(result.samples_per_s for report in reports for result in report.results):
        raise BadInput(f"{path} holds no score. {cure}")
    return reports


def compare(old: list[Report], new: Report) -> list[Change]:
    """Compare a report with the earlier one of the same stack.

    If there is only one earlier report, it is used whatever its stack.
    """
    earlier = [report for report in old if report.stack == new.stack or len(old) == 1]
    scores = {(r.mode, r.name): r for report in earlier for r in report.results if r.samples_per_s}
    return [
        Change(result.mode, result.name, *_judge(scores[result.mode, result.name], result))
        for result in new.results
        if (result.mode, result.name) in scores
    ]


def _judge(old: Result, new: Result) -> tuple[bool, str]:
    if not (old.samples_per_s and new.samples_per_s):
        return True, f"had a score, and now has none ({new.reason})"
    ratio = new.samples_per_s / old.samples_per_s
    noise = max(_LEAST_NOISE, 3 * math.hypot(old.spread or 0, new.spread or 0))
    text = f"{ratio:.2f}x the earlier rate (noise {noise:.0%})"
    before, now = old.first_step_s or math.inf, new.first_step_s or 0
    starts_slower = now > before * (1 + _FIRST_STEP_NOISE) + _FIRST_STEP_SLACK
    if starts_slower:
        text += f"; the first step takes {now:.1f} s, and took {before:.1f} s"
    if old.device and new.device and old.device.name != new.device.name:
        text += f"; that was on {old.device.name}"
    if old.loosened != new.loosened:
        before_with, now_with = (" and ".join(r.loosened or ["true float32"]) for r in (old, new))
        text += f"; that was with {before_with}, and this is with {now_with}"
    return starts_slower or ratio * (1 + noise) < 1, text
