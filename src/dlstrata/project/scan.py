"""Reads every file of a project that says something of its needs."""

import json
import posixpath
import re
from dataclasses import replace
from pathlib import Path

from dlstrata import files
from dlstrata.project import walk
from dlstrata.project.facts import Declared, Evidence, Facts
from dlstrata.project.readers import notebook, python, requirements
from dlstrata.stacks.features import BACKENDS

_NOT_FOR_RUNNING = re.compile(r"(^|[/_.-])(dev|docs?|tests?|lint|ci|optional)([/_.-]|$)", re.IGNORECASE)
_BACKEND = re.compile(r"KERAS_BACKEND[= ]['\"]?(theano|tensorflow|cntk)\b")
_LISTS = {
    "requirements": requirements.from_requirements,
    "setup": requirements.from_setup,
    "conda": requirements.from_conda,
}


def survey(project: Path) -> Facts:
    found, facts = walk.walk(project), Facts()
    skipped = list(found.skipped)
    for kind, path in found.files:
        try:
            _read(facts, kind, path, files.decode((project / path).read_bytes()))
        except (OSError, ValueError) as error:
            skipped.append(f"{path} ({error.strerror if isinstance(error, OSError) else error})")
    if skipped:
        more = f", and {len(skipped) - 5} more" if len(skipped) > 5 else ""
        facts.warnings.append(f"Not read: {', '.join(skipped[:5])}{more}.")
    facts.declared = [_located(one) for one in facts.declared]
    return facts


def _read(facts: Facts, kind: str, path: str, text: str) -> None:
    if kind == "code":
        facts.sources[path] = python.read(path, text)
    elif kind == "notebook":
        cells = notebook.read(text)
        facts.sources[path] = python.read(path, "\n".join(cells.code), cells.numbers)
        _read_commands(facts, path, cells.magics)
        if major := re.match(r"[23]\b", cells.python):
            facts.declared.append(
                Declared("python", f"=={major[0]}.*", Evidence(path, 0, f"Python {cells.python}"))
            )
    elif kind == "readme":
        _read_commands(facts, path, list(enumerate(text.split("\n"), 1)))
    elif kind == "keras" and facts.keras_json is None:
        facts.keras_json = path
        backend = str(keras_settings(text).get("backend", "")).strip().lower()
        if backend in BACKENDS:
            line = text.count("\n", 0, text.lower().find('"backend"')) + 1
            facts.backends.insert(0, (backend, Evidence(path, line, f"backend {backend}")))
        elif backend:
            facts.warnings.append(
                f"{path} names the backend {backend!r}, which is ignored. Use one of: {', '.join(BACKENDS)}."
            )
    elif kind == "theanorc":
        facts.theanorc = facts.theanorc or path
    elif kind in _LISTS:
        optional = _NOT_FOR_RUNNING.search(path)
        facts.declared += [
            replace(one, exported=True) if optional else one for one in _LISTS[kind](path, text)
        ]


def keras_settings(text: str) -> dict[str, object]:
    settings = json.loads(text.strip() or "{}")
    if not isinstance(settings, dict):
        raise ValueError("it holds no JSON object")
    return {str(key).strip().lower(): value for key, value in settings.items()}


def _read_commands(facts: Facts, path: str, lines: list[tuple[int, str]]) -> None:
    facts.declared += requirements.from_commands(path, lines)
    named = {m[1]: Evidence(path, number, m[0]) for number, line in lines if (m := _BACKEND.search(line))}
    if len(named) == 1:  # a README that shows several leaves the choice open
        facts.backends += named.items()


def _located(one: Declared) -> Declared:
    """A wheel's path is relative to the file that names it."""
    if not one.origin or "://" in one.origin:
        return one
    return replace(
        one, origin=posixpath.normpath(posixpath.join(posixpath.dirname(one.evidence.file), one.origin))
    )
