"""Compares the outputs and the gradients of the written model with the original's."""

import runpy
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

import numpy as np
import torch

from .. import comparison, step
from ..comparison import Run, relative_error
from .writer import Writer

_ROUNDING = 1e-7  # Of a float32.
Differs = Tuple[str, str, float]  # What differs, in which layer, and by how much.


class Found(NamedTuple):
    output_error: float
    gradient_error: float
    end_to_end_error: float  # That of the gradients, where no layer gets the original's values.
    differs: Optional[Differs]


class _Watch:
    """Sees each layer's output, and may put the original's in its place while the gradient passes on.

    A ReLU or a maximum turns a difference in the last digit into another gradient. Among millions of values,
    some always lie that near the edge.
    """

    def __init__(self, expected: List[Any], pins: bool, sigmoids: Set[int]) -> None:
        self._expected, self._pins, self._sigmoids = expected, pins, sigmoids
        self.errors: Dict[int, float] = {}

    def __call__(self, number: int, value: Any) -> Any:
        # TensorFlow's sigmoid is accurate to 1e-7 of 1, however small its result.
        least = float(number in self._sigmoids)
        self.errors[number] = relative_error(self._expected[number], value.detach().numpy(), least)
        if not (self._pins and value.is_floating_point() and self.errors[number] < 1):
            return value
        return _tensor(self._expected[number]) + (value - value.detach())

    def before_relu(self, number: int, value: Any) -> Any:
        after = _tensor(self._expected[number])
        if not self._pins or after.shape != value.shape:
            return value
        # Only a value next to 0 is moved, so that the layer's own error still shows.
        near = value.detach().abs() < 1e-4 * after.abs().max()
        side = torch.where(after > 0, after, -value.detach().abs())
        return torch.where(near, side + (value - value.detach()), value)


def _tensor(array: Any) -> Any:
    return torch.from_numpy(np.array(array, "float32" if array.dtype.kind == "f" else None))


def _outputs(model: Any, run: Run) -> List[Any]:
    made = model(*map(_tensor, run.inputs))
    return list(made) if isinstance(made, tuple) else [made]


def _output_error(found: List[Any], run: Run) -> float:
    return max(relative_error(a, b.detach().numpy()) for a, b in zip(run.outputs, found))


def _compare(writer: Writer, runs: List[Run], pins: bool) -> Tuple[float, Dict[str, float], Dict[str, float]]:
    """Return the outputs' error, that of each layer's output, and that of each layer's gradients."""
    names: Dict[str, Any] = {"__file__": "model.py"}
    exec(writer.text(is_watched=True), names)
    model = names["Model"]().eval().requires_grad_()
    model.load_state_dict(writer.state)
    parameters, original = dict(model.named_parameters()), writer.original
    worst, layers = 0.0, dict[int, float]()
    pairs: Dict[str, List[Tuple[Any, Any]]] = {}
    for number, run in enumerate(runs):
        watch = names["watch"] = _Watch(
            [original[f"layer_{number}_{n}"] for n in range(len(writer.watched))], pins, writer.sigmoids
        )
        try:
            found = _outputs(model, run)
            worst = max(worst, _output_error(found, run))
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            if max(watch.errors.values(), default=0) < 1:
                raise NotImplementedError(step.summary(error)) from None
            worst = comparison.UNRELATED
        layers = {n: max(error, layers.get(n, 0)) for n, error in watch.errors.items()}
        if worst == comparison.UNRELATED:
            break
        model.zero_grad()
        seeds = [(one, original.get(f"seed_{number}_{n}")) for n, one in enumerate(found)]
        total: Any = sum((one * _tensor(seed)).sum() for one, seed in seeds if seed is not None)
        if total.requires_grad:
            total.backward()
        for n, key in enumerate(writer.keys):
            if (expected := original.get(f"gradient_{number}_{n}")) is not None and key in parameters:
                own = parameters[key].grad
                own = np.zeros(expected.shape) if own is None else own.numpy().copy()
                pairs.setdefault(key.partition(".")[0], []).append((expected.ravel(), own.ravel()))
    joined = {name: [np.concatenate(side) for side in zip(*own)] for name, own in pairs.items()}
    if worst < comparison.UNRELATED and not any(np.nan_to_num(one[0]).any() for one in joined.values()):
        raise step.Refusal(
            "No weight has a gradient for these inputs. Give real ones with --sample.", step.FAILED
        )
    sizes = {name: np.abs(sides).max() for name, sides in joined.items()}
    faint = [name for name, size in sizes.items() if size < _ROUNDING * max(sizes.values())]
    if faint and worst < comparison.UNRELATED:
        step.note(f"These inputs give {', '.join(faint)} no gradient above rounding, so that is not proven.")
    gradients = {name: relative_error(*sides) for name, sides in joined.items() if name not in faint}
    return worst, {f"{n} {writer.watched[n]}": layers[n] for n in sorted(layers)}, gradients


def prove(writer: Writer, runs: List[Run], tolerance: float) -> Found:
    worst, layers, gradients = _compare(writer, runs, pins=False)
    whole = max(gradients.values(), default=comparison.UNRELATED)
    if worst > tolerance or not comparison.is_telling(runs, tolerance):
        layers["0 the output"] = worst
        for name, error in layers.items():
            if error > tolerance:
                return Found(max(worst, error), whole, whole, ("output", name.partition(" ")[2], error))
    if whole > tolerance:
        _, layers, gradients = _compare(writer, runs, pins=True)
        # With the original's values put in, a wrong layer would no longer show in the output.
        for name, error in layers.items():
            if error > tolerance:
                return Found(error, whole, whole, ("output", name.partition(" ")[2], error))
    # A wrong gradient spoils those of all earlier layers, so the last is the one at fault.
    wrong = [("gradient", name, error) for name, error in gradients.items() if error > tolerance]
    return Found(worst, max(gradients.values()), whole, wrong[-1] if wrong else None)


def check_files(writer: Writer, runs: List[Run], tolerance: float) -> None:
    """Load the model as its user will."""
    model = runpy.run_path("out/model.py")["load"]()
    if max(_output_error(_outputs(model, run), run) for run in runs) > tolerance:
        raise step.Refusal(
            "The written files do not give the model back. Export it to ONNX instead.", step.FAILED
        )
