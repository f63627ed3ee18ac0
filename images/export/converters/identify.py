"""Tells a model file's format, and for Keras the release, the backend and the Python that wrote it."""

import base64
import json
import os
import re
from typing import Any, Dict, Iterator, Optional

import h5py
import yaml

from .. import step
from . import compressed

_KINDS = (
    "Keras (.h5, or JSON with weights), a TensorFlow 1 checkpoint, frozen graph or SavedModel, a CNTK model, "
    "or a pickle"
)
_LARGEST_ARCHITECTURE = 50_000_000
_PACKED = (b"PK\x03\x04", b"\x93NUMPY")
_TABLE = bytes.fromhex("57fb808b247547db")
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\((lp|dp|c|i|S'|I\d)|[\]}]q|c[\w.]+\r?\n\w+\r?\n")
_CNTK = re.compile(rb"\x08.\x12.\n\x07version|ktnc|B\0C\0N\0", re.DOTALL)  # Usual, large, and CNTK 1's.
_GRAPH = re.compile(rb"\n.{1,5}\n.{1,300}\x12.[A-Z]\w+|\s*node\s*\{", re.DOTALL)


def identify() -> "step.Result":
    for name in ("model", "weights", "beside"):
        if os.path.exists(name):
            compressed.unpack(name)
    with open("model", "rb") as stream:
        head = stream.read(4096)
    given = os.path.exists("weights")
    if given and not h5py.is_hdf5("weights") and (h5py.is_hdf5("model") or _is_architecture(head)):
        raise step.Refusal("--weights is not an HDF5 file. Name what save_weights or a checkpoint wrote.")
    if h5py.is_hdf5("model"):
        model = _keras("model", "beside" if os.path.exists("beside") else None)
        return _with_other_weights(model) if given else model
    if _is_architecture(head):
        weights = "weights" if given else "beside"
        if not os.path.exists(weights):
            raise step.Refusal("It describes a Keras model, and holds no weights. Name those with --weights.")
        return _keras(weights, "model", True) | {"weights": weights}
    if _is_a_table("model"):
        return {"kind": "checkpoint"}
    if _CNTK.match(head):
        return {"kind": "cntk"}
    if head.startswith(_PACKED) or _PICKLE.match(head):
        return {"kind": "pickle"}
    if _GRAPH.match(head):
        return {"kind": "frozen"}
    raise step.Refusal(f"It is in no format that dlstrata knows. Name one of these: {_KINDS}.")


def _is_a_table(name: str) -> bool:
    """Up to TensorFlow 0.11, a checkpoint was one file, which only its last bytes tell."""
    with open(name, "rb") as stream:
        stream.seek(max(os.path.getsize(name) - len(_TABLE), 0))
        return stream.read() == _TABLE


def _with_other_weights(model: "step.Result") -> "step.Result":
    if not model["has_architecture"]:
        raise step.Refusal(
            "It holds weights alone, so --weights has no model. Name the whole model or its JSON."
        )
    os.replace("out/architecture.json", "architecture.json")
    # The weights tell which backend trained them, and the architecture which Keras can read it.
    return _keras("weights", "architecture.json", True) | {"weights": "weights", "keras": model["keras"]}


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _is_architecture(head: bytes) -> bool:
    return bool(
        re.match(r'\s*(["{]|---|(backend|class_name|config|class_mode|layers|input_config):)', _text(head))
    )


class _Yaml(yaml.SafeLoader):
    """Also reads the tuples, the long integers and the Unicode text of Python 2."""


for _theirs, _plain in {"tuple": "seq", "unicode": "str", "str": "str", "long": "int"}.items():
    _Yaml.add_constructor(f"tag:yaml.org,2002:python/{_theirs}", getattr(_Yaml, f"construct_yaml_{_plain}"))


def _parse(text: str) -> Dict[str, Any]:
    try:
        config = json.loads(text) if text.lstrip()[:1] in ("{", '"') else yaml.load(text, _Yaml)
        # Many scripts pass to_json's text through json.dump.
        config = json.loads(config) if isinstance(config, str) else config
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise step.Refusal(f"Its architecture is damaged ({step.summary(error)}). Save it again.") from None
    if not isinstance(config, dict) or not {"class_name", "layers", "nodes"} & config.keys():
        raise step.Refusal("It is not a Keras architecture. Name what to_json or to_yaml wrote.")
    return config


def _attribute(group: Any, name: str) -> Optional[str]:
    value = group.attrs.get(name)
    return value.decode(errors="replace") if isinstance(value, bytes) else value and str(value)


def _keras(weights: str, architecture: Optional[str], is_named: bool = False) -> "step.Result":
    try:
        with h5py.File(weights) as file:
            text, version, backend = (
                _attribute(file, n) for n in ("model_config", "keras_version", "backend")
            )
            is_ancient = "nb_layers" in file.attrs or "graph" in file
            if not (is_ancient or text or {"layer_names", "layer_names0"} & file.attrs.keys()):
                raise step.Refusal("It is an HDF5 file, but not one of Keras's. Name what Keras saved.")
            # Keras 1 records no backend, but TensorFlow ends its variables' names in :0.
            on_tensorflow = file.visit(lambda name: name.endswith(":0") or None)
    except OSError as error:
        raise step.Refusal(f"Its weights cannot be read ({step.summary(error)}). Copy them again.") from None
    if architecture and (is_named or not text):
        if os.path.getsize(architecture) > _LARGEST_ARCHITECTURE:
            raise step.Refusal("Its architecture has over 50 MB. Check that it is the right file.")
        with open(architecture, "rb") as stream:
            text = _text(stream.read())
    config = _parse(text) if text else {}
    if config:
        with open("out/architecture.json", "w") as out:
            json.dump(config, out)
    # Keras wrote no version before 1.0.4. Later releases would misread a batch normalisation.
    recorded = version or config.get("keras_version")
    return {
        "kind": "keras",
        "keras": str(recorded or ("0.3.3" if is_ancient else "1.0.3")),
        "is_keras_recorded": bool(recorded),
        "backend": backend or ("tensorflow" if on_tensorflow else "theano"),
        "is_backend_recorded": bool(backend),
        "has_architecture": bool(config),
        "python_2": any(map(_is_python_2, _functions(config))),
    }


def _functions(value: Any) -> Iterator[str]:
    """Yield the bytecode of each function that was saved with a layer."""
    if isinstance(value, dict):
        for key, item in value.items():
            if value.get(f"{key}_type") == "lambda":
                yield str(item[0] if isinstance(item, list) else item)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _functions(item)


def _is_python_2(code: str) -> bool:
    """Python 2's code objects begin with four integers, and Python 3's with more."""
    if code[:1] not in "c\xe3":
        code = base64.b64decode(code[:24]).decode("latin-1")
    return code[17:18] in ("s", "t")
