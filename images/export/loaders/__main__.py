"""The steps that run in the model's own stack."""

from __future__ import absolute_import

import os

import numpy as np

from .. import MYPY, step
from . import samples

if MYPY:
    from typing import Any, Dict  # noqa: F401

    from .model import Model  # noqa: F401


def _open(task):
    # type: (Dict[str, Any]) -> Model
    if task["kind"] == "keras":
        from . import keras_model

        return keras_model.load(task)
    if task["kind"] == "cntk":
        from .cntk_model import CntkModel

        return CntkModel(task)
    from .tensorflow_model import TensorFlowModel

    return TensorFlowModel(task)


def _load(task):
    # type: (Dict[str, Any]) -> step.Result
    model = _open(task)
    result = {"inputs": [one.name for one in model.inputs], "outputs": model.outputs}  # type: step.Result
    if task["run"]:
        batches = (
            samples.given(model.inputs) if os.path.exists("sample.npz") else samples.seeded(model.inputs)
        )
        result.update(samples.record(model, batches))
    if task["write"]:
        result["graph"] = model.write("out")
    return result


def _cntk_weights(task):
    # type: (Dict[str, Any]) -> step.Result
    from . import cntk_model

    weights = cntk_model.weights()
    np.savez("out/weights.npz", *[array for _, array in weights])
    return {"outputs": [name for name, _ in weights]}


if __name__ == "__main__":
    step.main({"load": _load, "weights": _cntk_weights})
