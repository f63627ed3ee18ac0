"""Follows dependencies, between packages and between a project's files."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node")


def reachable(starts: Iterable[Node], edges: Mapping[Node, set[Node]]) -> set[Node]:
    """Return the starts, and all that they lead to."""
    found, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending.extend(edges.get(node, ()))
    return found


def needed_by(roots: Mapping[str, Iterable[str]], needs: Mapping[str, set[str]]) -> dict[str, list[str]]:
    """Map each package to the layers that need it, directly or not, in the order of `roots`."""
    layers: dict[str, list[str]] = {}
    for layer, names in roots.items():
        for name in reachable(names, needs):
            layers.setdefault(name, []).append(layer)
    return layers
