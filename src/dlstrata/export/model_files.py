"""Gathers the files of a model by their names. The host never parses one, since it may hold code."""

import ast
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from dlstrata import confinement, files
from dlstrata.errors import BadInput
from dlstrata.project import lfs

_ARCHITECTURES = (".json", ".yaml", ".yml")
_WEIGHTS = (".h5", ".hdf5", ".hd5", ".hdf")
_SAVED_MODELS = ("saved_model.pb", "saved_model.pbtxt")
_OF_A_CHECKPOINT = r"\.(meta|index|data-\d+-of-\d+)$"
_MOST_LISTED = 8
_CODE = re.compile(r"(.+?\.(?:py|ipynb))(?::+(.*))?", re.IGNORECASE | re.DOTALL)
_COMPRESSED = re.compile(r"\.(gz|bz2|xz)$", re.IGNORECASE)
_LONGEST_CALL = 10_000


@dataclass(frozen=True)
class Code:
    """A project's file, and the expression in it that gives the model. Only a container evaluates that."""

    path: Path
    expression: str  # It is empty if the user has named only the file.
    loads_itself: bool = False  # Whether it takes the name `weights`, for the path of their file.


@dataclass(frozen=True)
class ModelFiles:
    files: dict[str, Path]  # By their names in the container.
    kind: str | None = None  # None if only the content can tell.
    code: Code | None = None  # If this builds the model, the files are its weights.


def gather(name: str, weights: str | None) -> ModelFiles:
    if not (parts := _CODE.fullmatch(name.strip())):
        return _gather(name, weights, "--model")
    code = _code(Path(os.path.expanduser(parts[1])), (parts[2] or "").strip())  # noqa: PTH111
    if weights is None:
        raise BadInput(f"{code.path} is code, and holds no trained weights. Name their file with --weights.")
    found = _gather(weights, None, "--weights")
    if found.kind == "saved-model":
        raise BadInput(f"{weights} is a SavedModel, which needs no code. Give it as --model.")
    return replace(found, files={k: v for k, v in found.files.items() if k != "beside"}, code=code)


def _code(path: Path, expression: str) -> Code:
    with files.reading(path):
        _check(path)
    try:
        if len(expression) > _LONGEST_CALL:
            raise ValueError
        nodes = list(ast.walk(ast.parse(expression or "0", mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise BadInput(
            f"In --model, {expression[:80]!r} is not a name or a call. "
            "Write it as in 'models.py:build(10, size=64)'."
        ) from None
    return Code(path, expression, any(isinstance(one, ast.Name) and one.id == "weights" for one in nodes))


def _gather(name: str, weights: str | None, option: str) -> ModelFiles:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - It never raises.
    if not name or not os.path.isdir(path.parent):  # noqa: PTH112
        raise BadInput(f"{option} {name!r} does not exist. Name a model's file or folder.")
    with files.reading(path):
        found = _tensorflow(path)
        if found and weights is not None:
            raise BadInput(f"{name} is TensorFlow's, and has its own weights. Leave out --weights.")
        found = found or _single(path, weights)
        for file in found.files.values():
            if file != path and weights is None:
                _confine(file, path if path.is_dir() else path.parent)
            _check(file)
    return found


def _confine(file: Path, folder: Path) -> None:
    """A model's code must not get at another file through a link that came with the model."""
    try:
        confinement.inside(folder, file.absolute())
    except ValueError:
        raise BadInput(
            f"{file} is a link that leaves {folder}. Put a copy of the file in its place."
        ) from None


def _check(path: Path) -> None:
    if not path.is_file():
        raise BadInput(f"{path} does not exist, or is not a file. Check its name.")
    with path.open("rb") as stream:
        head = stream.read(len(lfs.POINTER))
    if head == lfs.POINTER:
        raise BadInput(f"{path} is only a pointer of Git LFS. Fetch the file with: git lfs pull")
    if not head:
        raise BadInput(f"{path} is empty. Copy it again.")


def _tensorflow(path: Path) -> ModelFiles | None:
    folder = path.parent if path.name in _SAVED_MODELS else path
    if folder.is_dir():
        graphs = [graph for name in _SAVED_MODELS for at in ("", "*/") for graph in folder.glob(at + name)]
        path = _only(path, graphs or list(folder.glob("*.meta")))
        if graphs:
            parts = [path, *path.parent.glob("variables/*"), *path.parent.glob("assets/*")]
            named = {f"saved/{part.relative_to(path.parent).as_posix()}": part for part in parts}
            return ModelFiles(named, "saved-model")
    prefix = re.sub(_OF_A_CHECKPOINT, "", path.name)
    pattern = re.escape(prefix) + f"({_OF_A_CHECKPOINT}|$)"
    parts = [part for part in path.parent.iterdir() if re.match(pattern, part.name) and part.is_file()]
    named = {"model" + part.name[len(prefix) :]: part for part in parts}
    if not {"model.meta", "model.index"} & named.keys():
        return None
    if not {"model", "model.index"} & named.keys():
        raise BadInput(
            f"{path} has a graph, but no {prefix}.index lies beside it. Copy the whole checkpoint."
        )
    return ModelFiles(named, "checkpoint")


def _only(folder: Path, found: list[Path]) -> Path:
    if len(found) != 1:
        names = ", ".join(str(path) for path in sorted(found)[-_MOST_LISTED:])
        cause = f"holds several models: {names}" if found else "is neither a SavedModel nor has a checkpoint"
        raise BadInput(f"The folder {folder} {cause}. Name the model's own file.")
    return found[0]


def _single(path: Path, weights: str | None) -> ModelFiles:
    """A Keras model may be two files. The other one is taken if there can be no doubt which it is."""
    if weights is not None:
        return ModelFiles({"model": path, "weights": Path(os.path.expanduser(weights))})  # noqa: PTH111
    own = _unpacked(path)
    is_architecture = own.suffix in _ARCHITECTURES
    suffixes = _WEIGHTS if is_architecture else _ARCHITECTURES if own.suffix in _WEIGHTS else ()
    others = [one for one in path.parent.iterdir() if _unpacked(one).suffix in suffixes and one.is_file()]
    namesakes = [other for other in others if _unpacked(other).stem == own.stem]
    others = namesakes or (others if is_architecture else [])
    return ModelFiles({"model": path, **({"beside": others[0]} if len(others) == 1 else {})})


def _unpacked(path: Path) -> Path:
    return Path(_COMPRESSED.sub("", path.name).lower())
