"""The kit's one report, which holds the rows of all its steps and is written again as they come."""

import json
import os
from importlib import import_module
from typing import Any, Callable, Iterator, List

from .. import manifest
from ..commands import bench, output, verify
from ..commands.bug_report import without_secrets
from ..devices import cures
from ..errors import USAGE, Refusal
from .steps import UNFINISHED, Row

# What the steps' own reports say of the run, beside their rows.
_COPIED = ("cpu", "kernel", "settings", "thorough", "fast", "size")


class Report:
    def __init__(self, path: str) -> None:
        image = manifest.load()
        self._path = path
        self._sections: List[List[Row]] = []
        self._written = ""
        self.document: Row = {
            "schema": 1,
            "ok": False,
            "stack": image["stack"] + "-kit",
            "summary": UNFINISHED,
        }
        self.update(gpus=[], versions=image["versions"][image["backends"][0]])

    def section(self, command: str) -> Callable[[Row], None]:
        """Return the function that takes each new state of one step's report."""
        rows: List[Row] = []
        self._sections.append(rows)

        def publish(report: Row) -> None:
            rows[:] = [dict(row, command=command) for row in report["results"]]
            for row in (row for row in rows if "reason" in row):
                row["reason"] = without_secrets(row["reason"])
            fields = {key: report[key] for key in _COPIED if key in report}
            if "loaded" in report:
                fields["loaded"] = sorted({*self.document.get("loaded", ()), *report["loaded"]})
            self.update(**fields)

        return publish

    def update(self, **fields: Any) -> None:
        self.document.pop("results", None)
        self.document.update(fields, results=[row for rows in self._sections for row in rows])
        text = json.dumps(self.document, indent=1)
        if text == self._written:
            return
        self._written = text
        is_special = os.path.exists(self._path) and not os.path.isfile(self._path)  # such as /dev/null
        try:
            with open(self._path if is_special else os.path.realpath(self._path) + ".part", "w") as stream:
                stream.write(text)
            if not is_special:  # A kill leaves the last whole report.
                os.replace(stream.name, os.path.realpath(self._path))
        except OSError as error:
            message = "Cannot write {}: {}. Name another --report.".format(self._path, error.strerror)
            raise Refusal(USAGE, message) from None

    def conclude(self) -> int:
        """Write the summary, and return the exit status."""
        rows = self.document["results"]
        bench.add_speedups([row for row in rows if row["command"] == "bench"])
        status, summary = verify.conclude(rows, require_gpu=True)
        self.update(
            ok=status == 0, summary=summary.replace("Run with " + cures.gpu_option(os.environ), "Run it")
        )
        return status

    def lines(self) -> Iterator[List[str]]:
        for row in output.folded(self.document["results"]):
            name, result = (
                row["name"] + (" (fast)" if row.get("fast") else ""),
                row.get("reason") or row["evidence"],
            )
            if row["command"] == "benchmark" and row["status"] == "passed":
                result = import_module("against_pytorch.report").result(row)  # Only the kit has it.
            elif "samples_per_s" in row:
                result = "{samples_per_s:,.0f} samples/s on {device[name]}".format(**row)
            yield [row["command"], row["mode"], name, row["status"], result]
