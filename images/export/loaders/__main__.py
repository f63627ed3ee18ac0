"""The steps that run in the model's own stack."""

from __future__ import absolute_import

import numpy as np

from .. import MYPY, step
from . import samples

if MYPY:
    from typing import Any, Dict  # noqa: F401

    from .model import Model  # noqa: F401


def _open(task):
    # type: (Dict[str, Any]) -> Model
    if task["code"]:
        from .code import built_model

        return built_model.load(task)
    if task["kind"] == "keras":
        from . import keras_file

        return keras_file.load(task)
    if task["kind"] == "cntk":
        from .cntk_model import CntkModel

        return CntkModel(task)
    from . import tensorflow_file

    return tensorflow_file.load(task)


def _load(task):
    # type: (Dict[str, Any]) -> step.Result
    model = _open(task)
    result = _ends(model)
    if task["run"]:
        result.update(samples.record(model, samples.choose(model)))
    if task["write"]:
        result["graph"] = model.write("out/graph")
    return result


def _describe(task):
    # type: (Dict[str, Any]) -> step.Result
    from . import for_training

    model = _open(task)
    batches = samples.choose(model) if task["run"] else []
    return dict(_ends(model), **for_training.describe(model, batches, task["write"]))


def _ends(model):
    # type: (Model) -> step.Result
    ends = {"inputs": [one.name for one in model.inputs], "outputs": [name for name, _ in model.outputs]}
    return dict(ends, is_lasagne=type(model).__name__ == "LasagneModel")


def _candidates(task):
    # type: (Dict[str, Any]) -> step.Result
    from .code import trials

    return trials.run(task)


def _cntk_weights(task):
    # type: (Dict[str, Any]) -> step.Result
    from . import cntk_model

    weights = cntk_model.weights()
    np.savez("out/weights.npz", *[array for _, array in weights])
    return {"outputs": [name for name, _ in weights]}


if __name__ == "__main__":
    step.main({"load": _load, "describe": _describe, "candidates": _candidates, "weights": _cntk_weights})
