"""Keeps the reports of `verify` in a file as they grow, so that a kill loses nothing."""

import json
from pathlib import Path
from typing import Any

from dlstrata import files

_MARK = "dlstrata report: "  # as in the image's `verify --stream`


class GrowingReport:
    def __init__(self, path: Path, targets: int, several: bool) -> None:
        self.path, self._targets, self._several = path, targets, several
        self.documents: list[dict[str, Any]] = []

    def take(self, line: str) -> bool:
        """Add a line of the image's stderr, and tell whether it was a part of the report."""
        try:
            part = files.parse_json(line.removeprefix(_MARK)) if line.startswith(_MARK) else None
        except ValueError:  # A kill may cut the last line short.
            return False
        if not isinstance(part, dict) or not isinstance(part.get("results"), list):
            return False
        if "schema" in part or not self.documents:
            self.documents.append({})
        document = self.documents[-1]
        results = document.pop("results", []) + part.pop("results")
        document.update(part, results=results)
        ok = len(self.documents) == self._targets and all(one.get("ok") for one in self.documents)
        whole = {"schema": 1, "ok": ok, "reports": self.documents} if self._several else document
        files.write_text(self.path, json.dumps(whole, indent=1) + "\n")
        return True
