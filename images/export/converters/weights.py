"""Writes a model's weights by name, as they are stored."""

import json
import zipfile
from typing import Any, Dict

import h5py
import numpy as np
import safetensors.numpy

from .. import step
from . import pickles


def write(task: Dict[str, Any]) -> "step.Result":
    readers = {"keras": _keras, "pickle": _pickled, "cntk": _cntk}
    found = _numbers(readers.get(task["kind"], _tensorflow)(task))
    written = (_safetensors if task["format"] == "safetensors" else _npz)(found, task)
    for name, array in found.items():
        if (
            name not in written
            or written[name].shape != array.shape
            or written[name].tobytes() != array.tobytes()
        ):
            raise step.Refusal(f"The weight {name} does not read back as it was. Rename it.", step.FAILED)
    return {"outputs": list(found), "shapes": [array.shape for array in found.values()]}


def for_a_loader() -> "step.Result":
    """Write a pickle's arrays in a form that every Python reads."""
    found = _numbers(pickles.arrays("model"))
    np.savez("out/arrays.npz", *found.values())
    with open("out/arrays.json", "w") as stream:
        json.dump(list(found), stream)
    return {}


def _numbers(held: Dict[str, Any]) -> Dict[str, Any]:
    found = {
        name: np.asarray(value) for name, value in held.items() if np.asarray(value).dtype.kind in "fiubc"
    }
    if not found:
        raise step.Refusal("It holds no weights. Name the file that does.")
    return {name: np.array(one, one.dtype.newbyteorder("="), order="C") for name, one in found.items()}


def _npz(found: Dict[str, Any], task: Dict[str, Any]) -> Any:
    # numpy.savez takes the names as keywords, and has keywords of its own.
    with zipfile.ZipFile("out/model", "w") as archive:
        for name, array in found.items():
            with archive.open(name + ".npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
    return np.load("out/model")


def _safetensors(found: Dict[str, Any], task: Dict[str, Any]) -> Any:
    try:
        safetensors.numpy.save_file(found, "out/model", step.metadata(task, {}))
        return safetensors.numpy.load_file("out/model")
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise step.Refusal(
            f"Safetensors cannot hold its weights ({step.summary(error)}). Write an .npz file."
        ) from None


def _keras(task: Dict[str, Any]) -> Dict[str, Any]:
    found = {}

    def add(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            layer, _, rest = path.partition("/")
            # Keras 2 repeats the layer's name.
            rest = rest[len(layer) + 1 :] if rest.startswith(layer + "/") else rest
            found[f"{layer}/{rest[:-2] if rest.endswith(':0') else rest}"] = item[()]

    with h5py.File("weights.h5") as file:
        file.get("model_weights", file).visititems(add)
    if task["backend"] == "theano" and any(np.ndim(array) > 2 for array in found.values()):
        step.note("The kernels are Theano's. Flip their spatial axes for any other framework.")
    return found


def _pickled(task: Dict[str, Any]) -> Dict[str, Any]:
    return pickles.arrays("model")


def _cntk(task: Dict[str, Any]) -> Dict[str, Any]:
    with np.load("weights.npz") as arrays:
        return {name: arrays[f"arr_{n}"] for n, name in enumerate(task["outputs"])}


def _tensorflow(task: Dict[str, Any]) -> Dict[str, Any]:
    import tensorflow as tf
    from tensorflow.python.framework import meta_graph

    try:
        if task["kind"] == "frozen":
            nodes = [node for node in meta_graph._read_file("model").node if node.op == "Const"]
            values = {node.name: tf.make_ndarray(node.attr["value"].tensor) for node in nodes}
            return {name: value for name, value in values.items() if value.dtype.kind == "f" and value.ndim}
        reader = tf.compat.v1.train.NewCheckpointReader(
            "./model" if task["kind"] == "checkpoint" else "saved/variables/variables"
        )
        return {name: reader.get_tensor(name) for name in sorted(reader.get_variable_to_shape_map())}
    except Exception as error:  # TensorFlow and protobuf have many kinds.
        message = (
            f"TensorFlow cannot read its weights ({step.summary(error)}). Check that its files are whole."
        )
        raise step.Refusal(message) from None
