"""Gives ONNX Runtime the inputs that the original had, and compares the outputs."""

from typing import Any, List, NamedTuple

import numpy as np
import onnxruntime

_UNRELATED = 1e30  # The error of an output that has another shape, or NaNs elsewhere. JSON has no infinity.


class Run(NamedTuple):
    inputs: List[Any]
    outputs: List[Any]


def runs(inputs: int, outputs: int) -> List[Run]:
    with np.load("samples.npz") as arrays:
        return [
            Run(
                [arrays[f"input_{run}_{n}"] for n in range(inputs)],
                [arrays[f"output_{run}_{n}"] for n in range(outputs)],
            )
            for run in (0, 1)
        ]


def errors(model: bytes, inputs: List[str], outputs: List[str], expected: List[Run]) -> List[float]:
    """Return each output's worst error."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    found = [session.run(outputs, dict(zip(inputs, run.inputs))) for run in expected]
    return [
        max(relative_error(run.outputs[n], values[n]) for run, values in zip(expected, found))
        for n in range(len(outputs))
    ]


def relative_error(expected: Any, found: Any) -> float:
    """Return the largest difference, as a share of the largest expected value."""
    expected, found = np.asarray(expected, float), np.asarray(found, float)
    finite = np.isfinite(expected)
    if expected.shape != found.shape or not np.array_equal(finite, np.isfinite(found)):
        return _UNRELATED
    if not np.array_equal(expected[~finite], found[~finite], equal_nan=True):
        return _UNRELATED
    difference = np.abs(expected[finite] - found[finite]).max(initial=0)
    return float(min(difference / max(np.abs(expected[finite]).max(initial=0), 1e-30), _UNRELATED))


def is_telling(expected: List[Run], tolerance: float) -> bool:
    """Tell whether every output changes with the inputs. A saturated one proves nothing."""

    def varies(first: Any, second: Any) -> bool:
        if second.ndim and len(second) > 1 and len(first) != len(second):
            first = np.broadcast_to(second[:1], second.shape)
        error = relative_error(np.nan_to_num(second), np.nan_to_num(first))
        return bool(second.size and second.dtype.kind == "f" and error > 100 * tolerance)

    return all(map(varies, expected[0].outputs, expected[1].outputs))
