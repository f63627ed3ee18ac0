"""Makes names and literals for the written code. A model's own text never gets into it in another way."""

import ast
import builtins
import keyword
import math
import re
from pathlib import Path
from typing import Any, Iterable, List, Set

from torch import nn

_HELPERS = (Path(__file__).parent / "helpers.py").read_text()
_DEFINITIONS = {
    getattr(node, "name", None) or node.targets[0].id: node  # type: ignore[union-attr]
    for node in ast.parse(_HELPERS).body
    if isinstance(node, (ast.ClassDef, ast.FunctionDef, ast.Assign))
}
_TAKEN = {"self", "torch", "nn", "F", "x", "watch", "load", "load_file", "Model", "Path", "Any", "step"}
_TAKEN |= {*keyword.kwlist, *dir(builtins), *dir(nn.Module()), *_DEFINITIONS}


class Names:
    """Gives each thing a name of its own, as near to the wanted one as Python allows."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._used: Set[str] = {*_TAKEN, *taken}

    def new(self, wanted: str) -> str:
        stem = re.sub(r"\W+", "_", str(wanted), flags=re.ASCII).strip("_")[:80] or "unnamed"
        stem = f"layer_{stem}" if stem[0].isdigit() else stem
        name = next(one for one in _numbered(stem, len(self._used)) if one not in self._used)
        self._used.add(name)
        return name


def _numbered(stem: str, count: int) -> Iterable[str]:
    yield stem
    yield from [f"{stem}_"] * (stem in _TAKEN)
    yield from (f"{stem}_{n}" for n in range(2, count + 3))


def literal(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if value == "-inf" or (isinstance(value, float) and not math.isfinite(value)):
        return f"float('{float(value)}')"
    if value is not None and not isinstance(value, (bool, int, float, str)):
        raise NotImplementedError("a setting is no plain value")
    return repr(value)


def arguments(settings: Any, first: Iterable[str] = ()) -> List[str]:
    """Return the text of each argument. Those named in `first` are given by their places."""
    if not all(re.fullmatch("[a-z_]+", name) for name in settings):
        raise NotImplementedError("a setting has no plain name")
    placed = [name for name in first if name in settings]
    named = [f"{name}={literal(settings[name])}" for name in sorted(settings) if name not in placed]
    return [*(literal(settings[name]) for name in placed), *named]


def is_helper(name: str) -> bool:
    return name in _DEFINITIONS


def helpers(code: str) -> List[str]:
    """Return the source of each helper that the code needs."""
    needed, pending = set(), [ast.parse(code)]  # type: Set[str], List[Any]
    while pending:
        found = {one.id for one in ast.walk(pending.pop()) if isinstance(one, ast.Name)} & _DEFINITIONS.keys()
        pending += [_DEFINITIONS[name] for name in found - needed]
        needed |= found
    texts = [ast.get_source_segment(_HELPERS, node) for name, node in _DEFINITIONS.items() if name in needed]
    return [re.sub(r"  # type: ignore\S*", "", str(text)) for text in texts]
