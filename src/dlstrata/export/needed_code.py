"""Tells the user which code can build a model for a file of weights."""

import os
import shlex

from dlstrata.escaping import one_line
from dlstrata.export.asked import NeedsCode
from dlstrata.export.original import Original

_MOST_LISTED = 8
_LONGEST_CAUSE = 200


def error(original: Original) -> NeedsCode:
    asked, kind = original.asked, original.model.kind
    weights = str(asked.model.files["model"]) if asked.model.code else asked.name
    lacks = "has no .meta file, and so no graph" if kind == "checkpoint" else "holds weights alone"
    start = f"{asked.name} names no function." if asked.model.code else f"{asked.name} {lacks}."
    given = f"--weights {shlex.quote(weights)}"
    if not asked.has_project:
        other = {
            "keras": " If it has a JSON, give that as --model.",
            "checkpoint": " Or put the .meta beside it.",
        }
        return NeedsCode(
            one_line(
                f"{start} Name the code that builds the model: --project DIR --model FILE.py:FUNCTION {given}. "
                f"Adding only --project DIR lists the functions that fit.{other.get(str(kind), '')} "
                "--output FILE.npz writes the weights as they are."
            )
        )
    original.prepare_arrays()
    original.progress.note("Trying the weights on the project's functions")
    found, _ = original.run(original.model.backend, action="candidates", run=True)

    def named(value: str) -> str:
        file, colon, expression = value.partition(":")
        return f"{_short(asked.request.project / file)}{colon}{expression}"

    fitting = [(named(value), remark) for value, remark in found.fitting]
    # Those that could not be tried, for lack of their arguments, are the likeliest.
    others = [
        (named(value), remark) for value, remark in sorted(found.others, key=lambda pair: bool(pair[1]))
    ]
    shown = fitting or others
    if fitting:
        lines = [f"{start} They fit this code. Choose what trained them, and add {given}:"]
    elif others:
        lines = [f"{start} No code fits them as the project calls it. One of these may, with {given}:"]
    else:
        lines = [
            f"{start} No function of the project builds a model. Write one, and name it: --model FILE.py:FUNCTION {given}"
        ]
    for value, remark in shown[:_MOST_LISTED]:
        why = remark[:_LONGEST_CAUSE] or ("" if fitting else "Fill in its arguments.")
        lines.append(f"  --model {shlex.quote(value)}" + (f"    ({why})" if why else ""))
    if len(shown) > _MOST_LISTED:
        lines.append(
            f"  and {len(shown) - _MOST_LISTED} more. --model FILE.py with --weights tries one file's."
        )
    return NeedsCode("\n".join(map(_escaped, lines)), [value for value, _ in fitting])


def _short(path: os.PathLike[str]) -> str:
    return min(os.fspath(path), os.path.relpath(path), key=len)


def _escaped(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" "))] + one_line(line.lstrip(" "))
