"""One step of an export: it reads task.json and the files beside it, and leaves its results in out/."""

from __future__ import absolute_import

import json
import os
import traceback

from . import MYPY

if MYPY:
    from typing import Any, Callable, Dict, List, Mapping  # noqa: F401

    Result = Dict[str, Any]

FAILED, BAD_INPUT = 1, 2
_notes = []  # type: List[str]


class Refusal(Exception):
    def __init__(self, message, status=BAD_INPUT):
        # type: (str, int) -> None
        Exception.__init__(self, message)
        self.status = status


class Unloadable(Refusal):
    """A Keras file's architecture cannot be built, though its project's code may build the model."""


def note(message):
    # type: (str) -> None
    """Tell the user of a choice that affects the exported model."""
    if message not in _notes:
        _notes.append(message)


def metadata(task, facts):
    # type: (Dict[str, Any], Dict[str, Any]) -> Dict[str, str]
    """Return what an exported file says of itself: the host's facts, and those of the proof."""
    merged = dict(task["metadata"], **facts)
    return {"dlstrata." + k: v if isinstance(v, str) else json.dumps(v) for k, v in sorted(merged.items())}


def summary(error):
    # type: (BaseException) -> str
    """Return the start of a framework's error, which may go on for pages."""
    text = traceback.format_exception_only(type(error), error)[-1]
    return " ".join(text.split("\n\n")[0].split())[:400].rstrip(".")


def main(actions):
    # type: (Mapping[str, Callable[[Dict[str, Any]], Result]]) -> None
    os.chdir(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    os.mkdir("out")
    with open("task.json") as stream:
        task = json.load(stream)
    try:
        result = dict(actions[task["action"]](task), notes=_notes)
    except Refusal as refusal:
        result = {
            "error": refusal.args[0],
            "status": refusal.status,
            "is_unloadable": isinstance(refusal, Unloadable),
        }
    with open("out/result.json", "w") as stream:
        json.dump(result, stream)
