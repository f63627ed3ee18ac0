"""Tries the weights on each function of a project that may give a model."""

from __future__ import absolute_import

import functools
import json
import os
import re
import time

from ... import MYPY
from .. import keras_file
from . import arrays, built_model, candidates, forks, script

if MYPY:
    from typing import Any, Dict, Iterator, List  # noqa: F401

_SECONDS = 300
_FITS_BUT = re.compile("End --model|ends that are alike")  # The weights fit, and the user must choose.


def run(task):
    # type: (Dict[str, Any]) -> Dict[str, Any]
    """Return the values of --model that fit, and the others that may, each with why it did not."""
    kerases, end = built_model.prepare(task), time.time() + _SECONDS
    fitting, others = [], []  # type: List[List[str]], List[List[str]]
    for path in _architectures() if task["kind"] == "keras" and not task["code"] else ():
        problem = forks.problem(functools.partial(_load_json, path, task))
        (others if problem else fitting).append([os.path.relpath(path, script.PROJECT), problem or ""])
    found, unread = candidates.find(task["code"] and task["code"][0])
    for one in _whole_pickles(task) + found:
        problems, count = [], len(fitting)  # type: List[str], int
        for call in one.calls if time.time() < end else ():
            asked = dict(task, code=[one.file, call], loads_itself=call.startswith("unpickle("))
            problem = forks.problem(functools.partial(built_model.built, asked, kerases))
            if problem is None or _FITS_BUT.search(problem):
                fitting.append(["%s:%s" % (one.file, re.sub(r"^(\w+)\(\)$", r"\1", call)), problem or ""])
            problems.append(problem or "")
        if len(fitting) == count:
            problem = problems[0] if problems else "It was not tried." if one.calls else ""
            others.append(["%s:%s" % (one.file, one.signature or one.calls[0]), problem])
    return {"fitting": fitting, "others": others, "unread": unread, "shapes": _shapes(task)}


def _shapes(task):
    # type: (Dict[str, Any]) -> List[Any]
    """Return the shapes of the kernels, from which a user can tell a function's arguments."""
    if task["kind"] == "pickle":
        shapes = [one.shape for one in arrays.read().values()]
    elif task["kind"] == "keras":
        import h5py

        shapes = []
        with h5py.File("weights.h5", "r") as file:
            file.get("model_weights", file).visititems(
                lambda _, one: shapes.append(getattr(one, "shape", ()))
            )
    else:
        from ..frozen_graph import tf

        shapes = list(tf.train.NewCheckpointReader("./model").get_variable_to_shape_map().values())
    return [list(map(int, one)) for one in shapes if len(one) > 1]


def _architectures():
    # type: () -> Iterator[str]
    for folder, _, names in sorted(os.walk(script.PROJECT)):
        for path in sorted(os.path.join(folder, name) for name in names if name.lower().endswith(".json")):
            if os.path.isfile(path):
                with open(path, "rb") as stream:
                    if re.search(b'class_name|"layers', stream.read(4096)):
                        yield path


def _load_json(path, task):
    # type: (str, Dict[str, Any]) -> None
    with open(path, "rb") as stream:
        config = json.loads(stream.read().decode("utf-8-sig"))
    with open("architecture.json", "w") as out:  # Many scripts pass to_json's text through json.dump.
        json.dump(config if isinstance(config, dict) else json.loads(config), out)
    keras_file.load(task)


def _whole_pickles(task):
    # type: (Dict[str, Any]) -> List[Any]
    """A pickle may hold the network itself, and need only its classes from the project."""
    if task["kind"] != "pickle" or task["backend"] != "theano":
        return []
    with open(task["weights_file"], "rb") as stream:
        if not re.search(b"lasagne\\.layers|theano\\.gof\\.graph", stream.read()):
            return []
    files = {name: text for name, text in script.sources().items() if re.search("theano|lasagne", text)}
    with_classes = [name for name in files if re.search(r"(?m)^class ", files[name])]
    return [
        candidates.Candidate(name, ["unpickle(weights)"], None) for name in sorted(with_classes or files)[:3]
    ]
