"""Reads a stack file and the files that it extends, and the lock that belongs to it."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from dlstrata import files, paths
from dlstrata.errors import BadInput
from dlstrata.stacks import lockfile, schema
from dlstrata.validation import check_format, parse

SHIPPED = paths.IMAGES / "stacks"
_NOT_INHERITED = ("default", "verified")
_KEYS_ARE_PATHS = ("links", "forward", "files", "unresolved")
_parse_toml = lru_cache(64)(files.parse_toml)  # every stack extends the same few parts


@dataclass(frozen=True)
class StackFile:
    path: Path
    stack: schema.Stack
    ancestors: tuple[Path, ...]

    @property
    def shipped(self) -> bool:
        return self.path.parent == SHIPPED

    @property
    def lock_path(self) -> Path:
        return lock_path_of(self.path)

    @property
    def option(self) -> str:
        """How to name this stack on the command line."""
        return f"--stack {self.stack.name if self.shipped else self.path}"

    @property
    def short_option(self) -> str:
        return f"--cuda {self.stack.cuda}" if self.shipped and self.stack.default else self.option

    @property
    def build_options(self) -> str:
        return self.short_option + " --base REF" * self.stack.needs_base

    def lock(self) -> lockfile.Lock:
        """The lock, provided that it is whole and current."""
        cure = f"Run: invoke lock {self.option}"
        if not self.lock_path.exists():
            raise BadInput(f"{self.stack.name} has no lock at {self.lock_path}. {cure}")
        found = read_lock(self.lock_path, cure)
        if found.inputs != self.stack.inputs_hash():
            raise BadInput(f"The lock {self.lock_path} is stale: the stack's packages have changed. {cure}")
        return found


def lock_path_of(path: Path) -> Path:
    folder = paths.IMAGES / "locks" if path.parent == SHIPPED else path.parent
    return folder / f"{path.stem}.lock"


def read_lock(path: Path, cure: str) -> lockfile.Lock:
    return _parse_lock(files.read_text(path), path, cure)


@lru_cache(32)
def _parse_lock(text: str, path: Path, cure: str) -> lockfile.Lock:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise BadInput(f"The lock {path} is damaged ({error}). {cure}") from None
    check_format(value.get("format") if isinstance(value, dict) else None, lockfile.FORMAT, str(path))
    return parse(lockfile.Lock, value, f"The lock {path}", cure)


def load(path: Path) -> StackFile:
    path = path.resolve()
    ancestors: list[Path] = []
    table = _flatten(path, (), ancestors)
    if "name" in table:
        raise BadInput(f"{path} sets name, but a stack is named after its file. Remove that line.")
    table["name"] = path.stem
    found = parse(schema.Stack, table, f"The stack {path}", "docs/stacks.md describes the format.")
    return StackFile(path, found, tuple(ancestors))


def _flatten(path: Path, children: tuple[Path, ...], ancestors: list[Path]) -> dict[str, Any]:
    if path in children:
        raise BadInput(f"{path} extends itself, through {children[-1].name}. Remove one of the extends.")
    table = _read(path)
    parents = table.pop("extends", [])
    parents = [parents] if isinstance(parents, str) else parents
    if not isinstance(parents, list) or not all(isinstance(parent, str) for parent in parents):
        raise BadInput(f'In {path}, extends must be a name or a list of names, as in "cuda9.2-cudnn7".')
    merged: dict[str, Any] = {}
    for parent in parents:
        found = _find_parent(parent, path)
        inherited = _flatten(found, (*children, path), ancestors)
        ancestors.append(found)
        merged = merge(merged, {k: v for k, v in inherited.items() if k not in _NOT_INHERITED})
    return merge(merged, table)


def _read(path: Path) -> dict[str, Any]:
    try:
        table = _fold_case(_parse_toml(files.read_text(path)))
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}. Mend that line.") from None
    if "format" not in table:
        raise BadInput(f"{path} does not state its format. Add this first line: format = {schema.FORMAT}")
    check_format(table["format"], schema.FORMAT, str(path))
    # A wheel's path is relative to the file that names it.
    layers = table.get("layers")
    for layer in layers.values() if isinstance(layers, dict) else ():
        if isinstance(layer, dict) and isinstance(layer.get("wheels"), list):
            layer["wheels"] = [str(path.parent / str(w).replace("\\", "/")) for w in layer["wheels"]]
    return table


def _fold_case(table: dict[str, Any], parent: str = "") -> dict[str, Any]:
    """Folds before merging, so that `Keras` overrides an inherited `keras`."""
    if parent in _KEYS_ARE_PATHS:
        return table
    folded = {}
    for key, value in table.items():
        key = key.lower()
        if parent in ("pypi", "override", "private", "unpack", "git"):
            key = re.sub(r"[-_.]+", "-", key)
        folded[key] = _fold_case(value, key) if isinstance(value, dict) else value
    return folded


def _find_parent(name: str, child: Path) -> Path:
    is_file = name.lower().endswith(".toml")
    path = child.parent / name.replace("\\", "/") if is_file else SHIPPED / f"{name.strip().lower()}.toml"
    if not path.is_file():
        known = ", ".join(sorted(p.stem for p in SHIPPED.glob("*.toml")))
        raise BadInput(
            f"{child} extends {name!r}, which does not exist. Name a .toml file, or one of: {known}."
        )
    return path.resolve()


def merge(base: dict[str, Any], over: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Tables merge, a layer's lists add up, `false` drops an inherited key, and all else is replaced."""
    merged = dict(base)
    for key, value in over.items():
        old = merged.get(key)
        if value is False:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = merge(old if isinstance(old, dict) else {}, value, depth + 1)
        elif depth and isinstance(value, list) and isinstance(old, list):
            merged[key] = old + [item for item in value if item not in old]
        else:
            merged[key] = value
    return merged
