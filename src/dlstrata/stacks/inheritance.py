"""Merges a stack file with the files that it extends."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from dlstrata import confinement, files, paths
from dlstrata.errors import BadInput
from dlstrata.stacks import schema
from dlstrata.validation import check_format

SHIPPED = paths.IMAGES / "stacks"
LARGEST = 1_000_000
MOST_EXTENDS = 200  # In all of a stack's files together.
_NOT_INHERITED = ("default", "verified")
_KEYS_ARE_PATHS = ("links", "forward", "files", "unresolved")
_KEYS_ARE_PYPI_NAMES = ("pypi", "extras", "override", "private", "unpack", "git")
_parse_toml = lru_cache(64)(files.parse_toml)  # Every stack extends the same few parts.

Table = dict[str, Any]
Parents = Mapping[str, Table]  # The content of shipped stacks and parts, by the name that `extends` takes.


@dataclass
class Flattener:
    """Reads one stack's files. A shipped file that is in `recorded` is taken from there."""

    recorded: Parents
    project: Path | None = None  # The folder that a project's stack may not leave.
    ancestors: list[Path] = field(default_factory=list)
    parents: dict[str, Table] = field(default_factory=dict)
    _flat: dict[Path, Table] = field(default_factory=dict)  # A file is read once, however often it is named.
    _extends: int = 0

    def flatten(self, path: Path, children: tuple[Path, ...] = ()) -> Table:
        if path in children:
            raise BadInput(f"{path} extends itself, through {children[-1].name}. Remove one of the extends.")
        if path in self._flat:
            return self._flat[path]
        name = _shipped_name(path)
        table = self.recorded[name] if name in self.recorded else read(path)
        if name:
            self.parents[name] = table
        merged: Table = {}
        names = _extends(table, path)
        self._extends += len(names)
        if self._extends > MOST_EXTENDS:
            raise BadInput(
                f"With {path}, the stack has over {MOST_EXTENDS} extends. Merge some of its files."
            )
        for parent in names:
            found = self._find(parent, path)
            inherited = self.flatten(found, (*children, path))
            self.ancestors.append(found)
            merged = merge(merged, {k: v for k, v in inherited.items() if k not in _NOT_INHERITED})
        self._flat[path] = merge(merged, {k: v for k, v in table.items() if k != "extends"})
        return self._flat[path]

    def _find(self, name: str, child: Path) -> Path:
        is_file = name.lower().endswith(".toml")
        path = child.parent / name.replace("\\", "/") if is_file else SHIPPED / f"{name.strip().lower()}.toml"
        try:
            path = self._real(path, child)
        except ValueError as error:
            raise BadInput(
                f"{child} extends {name!r}, but {error}. If you trust the stack, name it with --stack."
            ) from None
        if not os.path.isfile(path) and _shipped_name(path) not in self.recorded:  # noqa: PTH113
            known = ", ".join(sorted(p.stem for p in SHIPPED.glob("*.toml")))
            raise BadInput(
                f"{child} extends {name!r}, which does not exist. Name a .toml file, or one of: {known}."
            )
        return path

    def _real(self, path: Path, child: Path) -> Path:
        # A project's lock supplies the recorded parents, so those are confined too.
        if self.project is None or not (child.is_relative_to(self.project) or _shipped_name(child)):
            return Path(os.path.realpath(path))
        is_shipped = SHIPPED in Path(os.path.normpath(path)).parents
        return confinement.inside(SHIPPED if is_shipped else self.project, path)


def _shipped_name(path: Path) -> str:
    """Return a name such as `parts/common`, or an empty one for a user's file."""
    return path.relative_to(SHIPPED).with_suffix("").as_posix() if SHIPPED in path.parents else ""


def _extends(table: Table, path: Path) -> list[str]:
    names = table.get("extends", [])
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadInput(f'In {path}, extends must be a name or a list of names, as in "cuda9.2-cudnn7".')
    _check_lengths(names, path)
    return names


def _check_lengths(names: list[str], path: Path) -> None:
    if any(len(name) > confinement.LONGEST_PATH for name in names):
        raise BadInput(f"{path} names a path of over {confinement.LONGEST_PATH:,} characters. Shorten it.")


def read(path: Path) -> Table:
    """Return one file's own content."""
    try:
        table = _fold_case(_parse_toml(files.read_text(path, LARGEST)))
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}. Correct that line.") from None
    if "format" not in table:
        raise BadInput(f"{path} does not state its format. Add this first line: format = {schema.FORMAT}")
    check_format(table, schema.FORMAT, str(path))
    # A wheel's path is relative to the file that names it.
    layers = table.get("layers")
    for layer in layers.values() if isinstance(layers, dict) else ():
        if isinstance(layer, dict) and isinstance(layer.get("wheels"), list):
            wheels = [str(wheel).replace("\\", "/") for wheel in layer["wheels"]]
            _check_lengths(wheels, path)
            layer["wheels"] = [str(path.parent / wheel) for wheel in wheels]
    return table


def _fold_case(table: Table, parent: str = "") -> Table:
    """Lower the keys before merging, so that `Keras` overrides an inherited `keras`."""
    if parent in _KEYS_ARE_PATHS:
        return table
    folded = {}
    for key, value in table.items():
        key = key.lower()
        if parent in _KEYS_ARE_PYPI_NAMES:
            key = canonicalize_name(key)
        folded[key] = _fold_case(value, key) if isinstance(value, dict) else value
    return folded


def merge(base: Table, over: Table, depth: int = 0) -> Table:
    """Tables merge, a layer's lists add up, `false` drops an inherited key, and all else is replaced."""
    merged = dict(base)
    for key, value in over.items():
        old = merged.get(key)
        if value is False:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = merge(old if isinstance(old, dict) else {}, value, depth + 1)
        elif depth and isinstance(value, list) and isinstance(old, list):
            held = set(map(repr, old))
            merged[key] = old + [item for item in value if repr(item) not in held]
        else:
            merged[key] = value
    return merged
