"""Opens a pickle of a whole network, also one that was written on a GPU or with packages that are absent."""

from __future__ import absolute_import

import pickle
import sys

from ... import MYPY

if MYPY:
    from typing import Any, Dict  # noqa: F401


class _Absent(object):
    """Stands for a class that only served training. A layer that is one, or calls one, fails later."""

    def __init__(self, *arguments):
        # type: (*Any) -> None
        # nolearn keeps its layers in a kind of OrderedDict, which is pickled as its pairs.
        for pair in arguments[0] if arguments and isinstance(arguments[0], list) else ():
            if isinstance(pair, list) and len(pair) == 2:
                self[pair[0]] = pair[1]

    def __setitem__(self, key, value):
        # type: (Any, Any) -> None
        vars(self)[str(key)] = value

    def __setstate__(self, state):
        # type: (Any) -> None
        vars(self).update(state if isinstance(state, dict) else {})


def _of_the_old_gpu(name):
    # type: (str) -> Any
    import theano.tensor.sharedvar

    tensor = theano.tensor

    class Type(tensor.TensorType):  # type: ignore[misc,name-defined]
        def __setstate__(self, state):
            # type: (Dict[str, Any]) -> None
            self.__class__ = tensor.TensorType
            tensor.TensorType.__init__(self, "float32", state["broadcastable"])

    counterparts = {
        "CudaNdarraySharedVariable": tensor.sharedvar.TensorSharedVariable,
        "CudaNdarrayType": Type,
    }
    return counterparts.get(name) or ((lambda array: array) if name == "CudaNdarray_unpickler" else _Absent)


class _Unpickler(getattr(pickle, "_Unpickler", pickle.Unpickler)):  # type: ignore[misc]
    def find_class(self, module, name):
        # type: (str, str) -> Any
        if "CudaNdarray" in name:
            return _of_the_old_gpu(name)
        try:
            return _Unpickler.__bases__[0].find_class(self, module, name)
        except (AttributeError, ImportError):
            if module.partition(".")[0] in ("theano", "lasagne", "numpy"):
                raise
            return type(name, (_Absent,), {})


def load(path):
    # type: (str) -> Any
    with open(path, "rb") as stream:
        return _Unpickler(stream, **({"encoding": "latin1"} if sys.version_info[0] > 2 else {})).load()
