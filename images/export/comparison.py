"""Compares what an export computes with what the original did."""

from typing import Any, List, NamedTuple

import numpy as np

UNRELATED = 1e30  # The error of an output that has another shape, or NaNs elsewhere. JSON has no infinity.


class Run(NamedTuple):
    inputs: List[Any]
    outputs: List[Any]


def runs(arrays: Any, inputs: int, outputs: int) -> List[Run]:
    return [
        Run(
            [arrays[f"input_{run}_{n}"] for n in range(inputs)],
            [arrays[f"output_{run}_{n}"] for n in range(outputs)],
        )
        for run in (0, 1)
    ]


def batch_sizes(expected: List[Run]) -> List[int]:
    return [len(run.inputs[0]) if run.inputs[0].ndim else 1 for run in expected]


def relative_error(expected: Any, found: Any, least: float = 0) -> float:
    """Return the largest difference, as a share of the largest expected value, or of `least`."""
    expected, found = np.asarray(expected, float), np.asarray(found, float)
    finite = np.isfinite(expected)
    if expected.shape != found.shape or not np.array_equal(finite, np.isfinite(found)):
        return UNRELATED
    if not np.array_equal(expected[~finite], found[~finite], equal_nan=True):
        return UNRELATED
    difference = np.abs(expected[finite] - found[finite]).max(initial=0)
    return float(min(difference / max(np.abs(expected[finite]).max(initial=least), 1e-30), UNRELATED))


def is_telling(expected: List[Run], tolerance: float) -> bool:
    """Tell whether every output changes with the inputs. A saturated one proves nothing."""

    def varies(first: Any, second: Any) -> bool:
        if second.ndim and len(second) > 1 and len(first) != len(second):
            first = np.broadcast_to(second[:1], second.shape)
        error = relative_error(np.nan_to_num(second), np.nan_to_num(first))
        return bool(second.size and second.dtype.kind == "f" and error > 100 * tolerance)

    return all(map(varies, expected[0].outputs, expected[1].outputs))
