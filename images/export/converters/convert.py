"""Converts a loader's graph, and keeps the result only if it computes what the original did."""

from importlib import import_module
from typing import Any, Dict, List

import onnx
import onnxruntime

from .. import step
from . import proof
from .onnx_graphs import rename

_LARGEST = 2**31 - 1  # Of a protocol buffer.


def convert(task: Dict[str, Any]) -> "step.Result":
    """Each converter gives one or more candidates, the fastest first. The first that agrees is kept."""
    runs = proof.runs(len(task["inputs"]), len(task["outputs"]))
    names = _distinct([*task["inputs"], *task["outputs"]])
    inputs, outputs = names[: len(task["inputs"])], names[len(task["inputs"]) :]
    new = {f"dlstrata_input_{n}": name for n, name in enumerate(inputs)}
    new |= {f"dlstrata_output_{n}": name for n, name in enumerate(outputs)}
    errors, problem = None, ""
    for make in import_module(f".from_{task['graph']}", __package__).candidates(task, runs):
        try:
            model = make()
            rename(model.graph, new)
            if model.ByteSize() > _LARGEST:
                raise step.Refusal("ONNX holds at most 2 GB. Export the weights to .npz instead.")
            onnx.checker.check_model(model)
            content = model.SerializeToString()
            errors = proof.errors(content, inputs, outputs, runs)
        except step.Refusal:
            raise
        except Exception as error:  # The converters and ONNX Runtime have many kinds.
            problem = problem or step.summary(error)
            continue
        if max(errors) <= task["tolerance"]:
            with open("out/model", "wb") as stream:
                stream.write(content)
            break
    if errors is None:
        cure = "Name an earlier layer with --outputs, or export the weights to .npz."
        raise step.Refusal(f"It cannot be converted ({problem}). {cure}", step.FAILED)
    return {
        "inputs": inputs,
        "outputs": outputs,
        "errors": errors,
        "batch_sizes": [len(run.inputs[0]) if run.inputs[0].ndim else 1 for run in runs],
        "is_telling": proof.is_telling(runs, task["tolerance"]),
        "runtime": onnxruntime.__version__,
    }


def _distinct(names: List[str]) -> List[str]:
    return [f"{name}_{names[:n].count(name)}" if name in names[:n] else name for n, name in enumerate(names)]
