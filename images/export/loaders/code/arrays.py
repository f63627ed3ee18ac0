"""Tells which array of a pickle or an archive belongs to which weight. A doubt is an error."""

from __future__ import absolute_import

import json
import re

import numpy as np

from ... import MYPY, step

if MYPY:
    from typing import Any, Dict, List, Optional, Sequence, Set, Tuple  # noqa: F401

    Wanted = Tuple[Set[str], Tuple[int, ...]]  # The names that a weight may be saved under, and its shape.

_MOST_LISTED = 6


def read():
    # type: () -> Dict[str, Any]
    with open("arrays.json") as stream, np.load("arrays.npz") as archive:
        return {name: archive["arr_%d" % n] for n, name in enumerate(json.load(stream))}


def match(wanted, is_ordered):
    # type: (Sequence[Wanted], bool) -> List[Any]
    """Return an array for each weight. `is_ordered` says that a saved list would have their order."""
    held, shapes = read(), [tuple(shape) for _, shape in wanted]
    names = _by_name(wanted, held)
    if names is None:
        lists = {tuple(one) for one in _lists(held) if [held[name].shape for name in one] == shapes}
        if len(lists) > 1:
            starts = " and ".join(sorted(one[0] for one in lists))
            message = "The file holds several sets of such weights, from %s on. Write them all with --output "
            raise step.Refusal(message % starts + "FILE.npz, and save the right ones with numpy.savez.")
        names = list(lists.pop()) if lists and is_ordered else _by_shape(shapes, held)
    if names is None:
        raise step.Refusal(_mismatch(shapes, held))
    return [held[name] for name in names]


def _by_name(wanted, held):
    # type: (Sequence[Wanted], Dict[str, Any]) -> Optional[List[str]]
    names = []
    for known, shape in wanted:
        alike = [name for name in held if name in known]
        alike = alike or [name for name in held if any(name.endswith("/" + one) for one in known)]
        if len(alike) != 1 or held[alike[0]].shape != tuple(shape):
            return None
        names += alike
    return names if len(set(names)) == len(names) else None


def _lists(held):
    # type: (Dict[str, Any]) -> List[List[str]]
    """Return the names of the arrays of each saved list, in its order. A list may hold lists."""
    groups = {}  # type: Dict[str, List[str]]
    for name in held:
        for index in re.finditer(r"(?:^|/)(?:arr_|param_?)?(\d+)(?=/|$)", name):
            groups.setdefault(name[: index.start(1)], []).append(name)
    return [
        sorted(one, key=lambda name: [int(n) for n in re.findall(r"\d+", name)]) for one in groups.values()
    ]


def _by_shape(shapes, held):
    # type: (List[Tuple[int, ...]], Dict[str, Any]) -> Optional[List[str]]
    names = {array.shape: name for name, array in held.items() if array.ndim}
    is_clear = sorted(shapes) == sorted(names) and len(names) == sum(bool(a.ndim) for a in held.values())
    return [names[shape] for shape in shapes] if is_clear else None


def _mismatch(shapes, held):
    # type: (List[Tuple[int, ...]], Dict[str, Any]) -> str
    saved = [array.shape for array in held.values()]
    lacking = [shape for shape in shapes if shapes.count(shape) > saved.count(shape)]
    if not lacking and len(saved) == len(shapes):
        return (
            "The file does not say which array is which weight. Have the function return a list of the "
            "weights too, in the order in which they were saved."
        )
    if not lacking:
        message = (
            "The model has %d weights, and the file %d arrays that neither names nor order match to them."
        )
        return message % (len(shapes), len(saved)) + " Check the function and its arguments."
    others = [shape for shape in saved if saved.count(shape) > shapes.count(shape)]
    wanted, found = (
        ", ".join(str(list(map(int, s))) for s in one[:_MOST_LISTED]) for one in (lacking, others)
    )
    message = "The weights do not fit: the model needs %s, and the file has %s instead."
    return message % (wanted, found or "none") + " Check the function and its arguments."
