"""Takes the arrays out of a pickle from Python 2, without the classes that it names."""

import collections
import copyreg
import io
import pickle
import zipfile
from typing import Any, Dict, Iterator, List, Tuple

import numpy as np

from .. import step

# Nothing else that a pickle names is ever called.
_REAL = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": np.empty(0).__reduce__()[0],
    "scalar": np.float32().__reduce__()[0],
    "_frombuffer": np.empty(1).__reduce_ex__(5)[0],
    "_reconstructor": vars(copyreg)["_reconstructor"],
    "object": object,
    "OrderedDict": collections.OrderedDict,
    "encode": str.encode,
}
_HOMES = ("numpy", "copy_reg", "copyreg", "__builtin__", "builtins", "collections", "_codecs")


class _Stub:
    """Stands for any other class or function, and keeps all that the pickle gives it."""

    parts: List[Tuple[Any, Any]]

    def __new__(cls, *arguments: Any) -> "_Stub":
        stub = super().__new__(cls)
        stub.parts = [(None, argument) for argument in arguments]
        return stub

    def __setstate__(self, state: Any) -> None:
        vars(self).setdefault("parts", []).extend(
            state.items() if isinstance(state, dict) else [(None, state)]
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        self.__setstate__({key: value})

    def append(self, value: Any) -> None:
        self.__setstate__({len(vars(self).get("parts", ())): value})


class _Unpickler(pickle.Unpickler):
    archive: zipfile.ZipFile

    def find_class(self, module: str, name: str) -> Any:
        if name in _REAL and module.partition(".")[0] in _HOMES:
            return _REAL[name]
        return type(name, (_Stub,), {})

    def persistent_load(self, key: Any) -> Any:
        """theano.misc.pkl_utils keeps each array as a file in the archive, and refers to it as TYPE.NAME."""
        return _array(io.BytesIO(self.archive.read(key.partition(".")[2])), self.archive)


def _array(stream: Any, archive: Any) -> Any:
    """Read a .npy file. One that holds a list of arrays is a header and a pickle."""
    version = np.lib.format.read_magic(stream)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    if read(stream)[2].hasobject:
        return _documents(stream.read(), archive)
    stream.seek(0)
    return np.load(stream, allow_pickle=False)


def _documents(data: bytes, archive: Any = None) -> Any:
    """Return what a file holds. Scripts often dump one array after another into it."""
    if data.startswith(b"\x93NUMPY"):
        return _array(io.BytesIO(data), archive)
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if "pkl" in archive.namelist():
            return _documents(archive.read("pkl"), archive)
        return {name.rpartition(".npy")[0]: _documents(archive.read(name)) for name in archive.namelist()}
    if (
        data.count(b"\r\n") == data.count(b"\n") and data[:1] != b"\x80"
    ):  # It was written as text, on Windows.
        data = data.replace(b"\r\n", b"\n")
    stream, found = io.BytesIO(data.rstrip()), []
    while stream.tell() < len(stream.getbuffer()):
        unpickler = _Unpickler(stream, encoding="latin1")
        unpickler.archive = archive
        found.append(unpickler.load())
    return found[0] if len(found) == 1 else found


def _parts(value: Any) -> List[Tuple[Any, Any]]:
    if isinstance(value, _Stub):
        return list(vars(value).get("parts", ()))
    if isinstance(value, dict):  # Lasagne keeps a layer's parameters as the keys of a table.
        return [*value.items(), *((None, key) for key in value if isinstance(key, _Stub))]
    return list(enumerate(value)) if isinstance(value, (list, tuple, np.ndarray)) else []


def _walk(root: Any) -> Iterator[Tuple[List[str], Any]]:
    """Yield each array with the shortest path to it. A shared variable stands for its value."""
    pending: Any = collections.deque([([], root, False)])
    seen = set()
    while pending:
        path, value, is_inside = pending.popleft()
        kind = type(value).__name__
        if id(value) in seen or "Constant" in kind or "RandomState" in kind or "random" in kind.lower():
            continue
        seen.add(id(value))
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield path, value
            continue
        parts = _parts(value)
        if kind.endswith("SharedVariable"):
            state = {key: part for key, part in parts if isinstance(key, str)}
            name = state.get("name")
            if isinstance(name, str) and name not in path[-1:]:
                path = [name] if "." in name else [*path, name]  # Lasagne's names begin with their layer's.
            # The value must come before the arrays that are nearer than its container is.
            pending.appendleft((path, state.get("container"), True))
            continue
        for key, part in parts:
            is_plain = is_inside or not isinstance(key, (str, int))
            entry = (path if is_plain else [*path, str(key)], part, is_inside)
            (pending.appendleft if is_inside else pending.append)(entry)


def arrays(path: str) -> Dict[str, Any]:
    with open(path, "rb") as stream:
        data = stream.read()
    try:
        root = _documents(data)
    except Exception as error:  # A damaged pickle can raise anything.
        raise step.Refusal(f"It is not a whole pickle ({step.summary(error)}). Copy it again.") from None
    found: Dict[str, Any] = {}
    for parts, array in _walk(root):
        # numpy.savez names a list's arrays this way.
        name = f"arr_{'/'.join(parts) or 0}" if not parts or parts[0].isdigit() else "/".join(parts)
        found[name if name not in found else f"{name}/{len(found)}"] = array
    return found
