"""The report, as JSON and as text."""

from typing import Iterator, List, Sequence, Tuple

from . import scoring
from .contest import PYTORCH
from .side import Row

UNAVAILABLE = 3
_SHOWN_OPS = 5


def conclude(rows: Sequence[Row]) -> Tuple[int, str]:
    """Return the exit status, and a line that explains it. A missed target is a result, and no failure."""
    statuses = [row["status"] for row in rows]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in ("passed", "failed", "skipped"))
    ours = [row for row in rows if row["status"] == "passed" and row["mode"] != PYTORCH]
    verdicts = [row["met"] for row in ours if "met" in row]
    if not ours:
        verdict = "No GPU mode trained a model."
    elif verdicts:
        verdict = f"{sum(verdicts)} of {len(verdicts)} targets were met."
    elif not any(map(scoring.is_on_a_card, ours)):
        verdict = "The GPU is emulated, so there are only counts."
    else:
        verdict = "No target was judged."
    return 1 if "failed" in statuses else 0 if ours else UNAVAILABLE, f"{counts}. {verdict}"


def result(row: Row) -> str:
    if row["status"] != "passed":
        return str(row["reason"])
    device = row["device"]["name"] if row["device"]["kind"] == "gpu" else "the CPU"
    parts = [f"{row['samples_per_s']:,.0f} samples/s" if "samples_per_s" in row else f"{row['steps']} steps"]
    parts[0] += f" on {device}"
    if "ratio" in row:
        parts.append("{:.2f} times PyTorch ({:.2f} to {:.2f})".format(row["ratio"], *row["ratio_range"]))
    if "target" in row:
        parts.append(f"target {row['target']}: {'met' if row['met'] else 'missed'}")
    parts.append("true float32" if row["true_float32"] else "reduced precision")
    return ", ".join(parts) + (f"; allowed: {', '.join(row['loosened'])}" if row.get("loosened") else "")


def title(row: Row) -> str:
    return str(row["name"]) + (" (fast)" if row["fast"] else "")


def lines(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        if row.get("profile", {}).get("ops"):
            yield f"{row['mode']} {title(row)}, in each step:"
            yield from (_op_line(op) for op in row["profile"]["ops"][:_SHOWN_OPS])
    yield ""
    table: List[Sequence[str]] = [("mode", "model", "status", "result")]
    table += [(row["mode"], title(row), row["status"], result(row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*table)]
    yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)


def _op_line(op: Row) -> str:
    places = {"host_ms": "the host", "gpu_ms": "the GPU"}
    times = "".join(f", {op[key]:.2f} ms on {place}" for key, place in places.items() if key in op)
    return f"  {op['name']}: {op['calls']:g} calls{times}"
