"""Tells the user which code can build a model for a file of weights."""

import os
import shlex
from contextlib import suppress
from dataclasses import replace

from dlstrata.errors import DlstrataError
from dlstrata.escaping import one_line
from dlstrata.export.asked import NeedsCode
from dlstrata.export.model_files import Code
from dlstrata.export.original import Original
from dlstrata.export.steps import Answer

_MOST_LISTED = 8
_MOST_SHAPES = 20
_MOST_UNREAD = 3
_LONGEST_CAUSE = 200
_OTHER_CURES = {
    "keras": "If it has a JSON, give that as --model. ",
    "checkpoint": "Or put the .meta beside it. ",
}


def error(original: Original, cause: str | None = None) -> NeedsCode:
    """`cause` says why the file's own architecture does not serve, if it has one."""
    asked, kind = original.asked, original.model.kind
    weights = asked.model.files.get(original.model.weights)
    lacks = "has no .meta file, and so no graph" if kind == "checkpoint" else "holds weights alone"
    start = cause or f"{asked.name} {'names no function' if asked.model.code else lacks}."
    given = f"--weights {shlex.quote(str(weights or asked.model.files['model.index']))}"
    if not asked.has_project:
        other = "" if cause else _OTHER_CURES.get(str(kind), "")
        return NeedsCode(
            one_line(
                f"{start} Name the code that builds the model: "
                f"--project DIR --model FILE.py:FUNCTION {given}. "
                f"Adding only --project DIR lists the functions that fit. {other}"
                "--output FILE.npz writes the weights as they are."
            )
        )
    original.progress.note("Trying the weights on the project's functions")
    found = _trials(original)
    for file in [] if asked.model.code else found.unread[:_MOST_UNREAD]:
        if not found.fitting:
            with suppress(DlstrataError):  # Such a script gets the stack that it would run on.
                model = replace(asked.model, code=Code(asked.request.project / file, ""))
                more = _trials(
                    Original(original.engine, replace(asked, model=model), original.steps, original.progress)
                )
                found.fitting, found.others = more.fitting, more.others + found.others

    def named(value: str) -> str:
        file, colon, expression = value.partition(":")
        return f"{_short(asked.request.project / file)}{colon}{expression}"

    fitting = [(named(value), remark) for value, remark in found.fitting]
    # The likeliest are those that lack only an option, and then those that lack their arguments.
    others = [
        (named(value), remark)
        for value, remark in sorted(
            found.others, key=lambda pair: ("--outputs" not in pair[1], bool(pair[1]))
        )
    ]
    shown = fitting or others
    if fitting:
        lines = [f"{start} The weights fit this code. Choose what trained them, and add {given}:"]
    elif others:
        lines = [f"{start} No code fits the weights as the project calls it. One of these may, with {given}:"]
    else:
        lines = [
            f"{start} No function of the project builds a model. "
            f"Write one, and name it: --model FILE.py:FUNCTION {given}"
        ]
    for value, remark in shown[:_MOST_LISTED]:
        why = remark[:_LONGEST_CAUSE] or ("" if fitting else "Fill in its arguments.")
        lines.append(f"  --model {shlex.quote(value)}" + (f"    ({why})" if why else ""))
    if len(shown) > _MOST_LISTED:
        lines.append(
            f"  and {len(shown) - _MOST_LISTED} more. --model FILE.py with --weights tries one file's."
        )
    if found.shapes and not fitting:
        shapes = ["x".join(map(str, shape or ())) for shape in found.shapes]
        lines.append(
            f"The kernels are {', '.join(shapes[:_MOST_SHAPES])}{', ...' * (len(shapes) > _MOST_SHAPES)}."
        )
    return NeedsCode("\n".join(map(one_line, lines)), [value for value, _ in fitting])


def _trials(original: Original) -> Answer:
    original.prepare_arrays()
    return original.run(original.model.backend, action="candidates", run=True)[0]


def _short(path: os.PathLike[str]) -> str:
    return min(os.fspath(path), os.path.relpath(path), key=len)
