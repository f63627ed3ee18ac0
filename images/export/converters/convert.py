"""Converts a loader's graph, and keeps the result only if it computes what the original did."""

import json
from importlib import import_module
from typing import Any, Dict, List

import numpy as np
import onnx
import onnxruntime
from onnx import helper, version_converter

from .. import comparison, step
from ..comparison import Run, relative_error
from .onnx_graphs import OPSET, Target, Unconvertible, declare, ends, rename, spell_out_sigmoids

_LARGEST = 2**31 - 1  # Of a protocol buffer.


def convert(task: Dict[str, Any]) -> "step.Result":
    """Each converter gives one or more candidates, the fastest first. The first that agrees is kept."""
    with np.load("samples.npz") as arrays:
        runs = comparison.runs(arrays, len(task["inputs"]), len(task["outputs"]))
    names = _distinct([*task["inputs"], *task["outputs"]])
    inputs, outputs = names[: len(task["inputs"])], names[len(task["inputs"]) :]
    new = {f"dlstrata_input_{n}": name for n, name in enumerate(inputs)}
    new |= {f"dlstrata_output_{n}": name for n, name in enumerate(outputs)}
    target = Target("graph", *ends(task["shapes"], runs), opset=min(task["opset"] or OPSET, OPSET))
    errors, problem = None, None
    for make in import_module(f".from_{task['graph']}", __package__).candidates(target):
        try:
            model = _in_opset(make(), task["opset"])
            rename(model.graph, new)
            if model.ByteSize() > _LARGEST:
                raise step.Refusal("ONNX holds at most 2 GB. Export the weights to .npz instead.")
            onnx.checker.check_model(model)
            errors = _errors(model.SerializeToString(), inputs, outputs, runs)
            if max(errors) > task["tolerance"] and spell_out_sigmoids(model.graph):
                errors = _errors(model.SerializeToString(), inputs, outputs, runs)
        except step.Refusal:
            raise
        except Exception as error:  # The converters and ONNX Runtime have many kinds.
            problem = problem or error
            continue
        if max(errors) <= task["tolerance"]:
            facts = {"onnxruntime": onnxruntime.__version__, "relative_error": max(errors)}
            helper.set_model_props(model, step.metadata(task, facts))
            with open("out/model", "wb") as stream:
                stream.write(model.SerializeToString())
            break
    if errors is None:
        raise step.Refusal(f"It cannot be converted ({_cause(problem)}). {_cure(problem, task)}", step.FAILED)
    return {
        "inputs": inputs,
        "outputs": outputs,
        "errors": errors,
        "batch_sizes": comparison.batch_sizes(runs),
        "is_telling": comparison.is_telling(runs, task["tolerance"]),
        "runtime": onnxruntime.__version__,
        "opset": _opset(model),
    }


def pieces(task: Dict[str, Any]) -> "step.Result":
    """Convert the layers that the PyTorch export traces. That export's proof covers them."""
    with open("pieces.json") as stream:
        declared = json.load(stream)
    for n, sides in enumerate(declared):
        inputs, outputs = (
            [declare(f"dlstrata_{kind}_{place}", *one) for place, one in enumerate(side)]
            for kind, side in zip(("input", "output"), sides)
        )
        target = Target(f"piece_{n}", inputs, outputs, is_for_training=True)
        try:
            onnx.save(
                import_module(f".from_{task['graph']}", __package__).candidates(target)[-1](),
                f"out/piece_{n}.onnx",
            )
        except Exception as error:  # The converters have many kinds.
            raise step.Refusal(
                f"A layer cannot be converted ({_cause(error)}). {_cure(error, task)}", step.FAILED
            ) from None
    return {}


def _cause(problem: Any) -> str:
    return str(problem) if isinstance(problem, Unconvertible) else step.summary(problem)


def _cure(problem: Any, task: Dict[str, Any]) -> str:
    if task.get("opset") not in (None, OPSET):
        return f"Opset {task['opset']} may lack an op that it needs. Leave out --opset."
    if task.get("ends_at_tensors") and getattr(problem, "before", None):
        return f"End the model before that op with --outputs {problem.before}, or export the weights to .npz."
    return "Name an earlier layer with --outputs, or export the weights to .npz."


def _opset(model: Any) -> int:
    return int(next(one.version for one in model.opset_import if not one.domain))


def _in_opset(model: Any, opset: Any) -> Any:
    if opset and opset != _opset(model):
        model = version_converter.convert_version(model, opset)
    # A newer format would shut out older runtimes. From 4 on, a constant need not be an input.
    model.ir_version = max(helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True), 4)
    return model


def _errors(model: bytes, inputs: List[str], outputs: List[str], expected: List[Run]) -> List[float]:
    """Return each output's worst error."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    found = [session.run(outputs, dict(zip(inputs, run.inputs))) for run in expected]
    return [
        max(relative_error(run.outputs[n], values[n]) for run, values in zip(expected, found))
        for n in range(len(outputs))
    ]


def _distinct(names: List[str]) -> List[str]:
    return [f"{name}_{names[:n].count(name)}" if name in names[:n] else name for n, name in enumerate(names)]
