"""Reports as JSON or as a table on stdout, and progress on stderr."""

import json
import sys
from typing import Any, Dict, Iterable, List, Sequence

Row = Dict[str, Any]


def gather(rows: Iterable[Row]) -> List[Row]:
    found = []
    for row in rows:
        if row["status"] != "skipped":
            print("{mode} {name}: {status}".format(**row), file=sys.stderr, flush=True)
        found.append(row)
    return found


def skipped(mode: str, names: Iterable[str], reason: str) -> List[Row]:
    return [
        {"mode": mode, "name": name.replace(":", "-"), "status": "skipped", "reason": reason}
        for name in names
    ]


def count(rows: Sequence[Row]) -> str:
    statuses = [row["status"] for row in rows]
    counts = ", ".join("{} {}".format(statuses.count(s), s) for s in ("passed", "failed", "skipped"))
    loosened = sorted({change for row in rows for change in row.get("loosened", ())})
    return "{}, with rounding loosened by {}".format(counts, " and ".join(loosened)) if loosened else counts


def print_json(stack: str, status: int, rows: Sequence[Row], **more: Any) -> None:
    print(json.dumps({"schema": 1, "ok": status == 0, "stack": stack, **more, "results": rows}, indent=1))


def folded(rows: Sequence[Row]) -> List[Row]:
    """Merge the rows of a mode that was skipped entirely, for one reason, into one row."""
    kept = []
    for row in rows:
        peers = [other for other in rows if other["mode"] == row["mode"]]
        if len(peers) == 1 or any(
            p["status"] != "skipped" or p["reason"] != row.get("reason") for p in peers
        ):
            kept.append(row)
        elif row is peers[0]:
            kept.append(dict(row, name="all {}".format(len(peers))))
    return kept


def print_table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    table = [head, *lines]
    widths = [max(len(line[column]) for line in table) for column in range(len(head))]
    for line in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())
