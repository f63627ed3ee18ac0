"""Decides whether a side did the right work, and what score it may have."""

import heapq
import json
import math
import statistics
from pathlib import Path
from typing import List, Optional

from .side import Row
from .workers import Stopped

EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())
_FLOAT32 = 5e-5  # cuDNN's Winograd convolutions stay well under this, and TF32 is ten times over it.
# A loss may be off by this share of itself, and after an update also by this share of what an update changes.
_TOLERANCES = {False: (1e-4, 0.02), True: (5e-3, 0.2)}  # by whether the pass is the fast one
_STEPS_TO_LEARN = 50
_KEPT = 20


def check(row: Row, scale: str) -> None:
    """Raise an error unless the side has the right weights, precision and losses."""
    expected = EXPECTED[scale][row["name"]]
    if row["weights"] != expected["weights"]:
        raise Stopped(f"it has {row['weights']:,} weights in place of {expected['weights']:,}")
    row["true_float32"] = row["float32_error"] <= _FLOAT32
    if not (row["true_float32"] or row["fast"]):
        raise Stopped(f"it does not compute in true float32: its error is {row['float32_error']:.1e}")
    of_loss, of_change = _TOLERANCES[row["fast"]]
    change = abs(expected["losses"][2] - expected["losses"][1])
    for step, (found, right) in enumerate(zip(row["losses"], expected["losses"])):
        if not abs(found - right) <= of_loss * right + (of_change * change if step else 0):
            raise Stopped(f"the loss of step {step + 1} is {found:.6g} in place of {right:.6g}")
    row["loss_error"] = max(abs(found / right - 1) for found, right in zip(row["losses"], expected["losses"]))


def check_turns(row: Row, turns: List[Row]) -> None:
    """Raise an error if the timed steps went wrong. They repeat one batch, so its loss must fall."""
    losses = [turn["loss"] for turn in turns]
    has_had_time = sum(turn["steps"] for turn in turns) >= _STEPS_TO_LEARN
    if not all(map(math.isfinite, losses)) or (has_had_time and min(losses) >= row["losses"][1]):
        raise Stopped(f"it did not learn: its loss went from {row['losses'][1]:.6g} to {losses[-1]:.6g}")


def is_on_a_card(row: Row) -> bool:
    return row["device"]["kind"] == "gpu" and not row["device"]["name"].startswith("Emulated GPU")


def rate(row: Row, turns: List[Row]) -> Row:
    """Return the count of steps, and their rate only if they ran on a real card."""
    fields: Row = {"steps": sum(turn["steps"] for turn in turns)}
    if is_on_a_card(row):
        fields["samples_per_s"] = round(statistics.median(_rates(row, turns)), 1)
    return fields


def _rates(row: Row, turns: List[Row]) -> List[float]:
    return [row["batch"] * turn["steps"] / turn["seconds"] for turn in turns]


def ratio(row: Row, turns: List[Row], peer: Row, peer_turns: List[Row], target: Optional[float]) -> Row:
    """Return the median of the ratios within each round, if both sides ran on the same kind of card."""
    if not is_on_a_card(row) or peer["status"] != "passed" or row["device"] != peer["device"]:
        return {}
    ratios = [ours / theirs for ours, theirs in zip(_rates(row, turns), _rates(peer, peer_turns))]
    middle = statistics.median(ratios)
    fields: Row = {"ratio": round(middle, 3), "ratio_range": [round(min(ratios), 3), round(max(ratios), 3)]}
    return dict(fields, target=target, met=middle >= target) if target else fields


def profile(row: Row, found: Row) -> Row:
    """Keep what takes the longest. Off a real card, keep only counts, since the times are not speed."""
    if is_on_a_card(row):
        return {kind: heapq.nlargest(_KEPT, entries, key=_milliseconds) for kind, entries in found.items()}
    ops = heapq.nlargest(_KEPT, found["ops"], key=lambda op: op["calls"])
    return {"ops": [{"name": op["name"], "calls": op["calls"]} for op in ops]}


def _milliseconds(entry: Row) -> float:
    return float(entry["host_ms"] + entry.get("gpu_ms", 0))
