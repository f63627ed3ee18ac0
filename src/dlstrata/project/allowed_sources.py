"""Decides which of the sources that a project's files name may be used. The others get a refusal."""

import os
import posixpath
import re
import shlex
from dataclasses import replace
from pathlib import Path

from dlstrata import confinement, frameworks
from dlstrata.downloads import mirrors, public
from dlstrata.ecosystem import imports
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence, Facts, Index
from dlstrata.stacks.schema import GIT_SOURCE

# These hosts serve a public repository over https at the same path, with no key.
_PUBLIC_OVER_SSH = re.compile(r"^ssh://git@(github\.com|gitlab\.com|bitbucket\.org)/")


def screen(project: Path, facts: Facts) -> None:
    foreign: dict[tuple[str, int], Index] = {}
    is_usual = {url: mirrors.is_usual_index(url) for url in {index.url for index in facts.indexes}}
    for index in facts.indexes:
        if not is_usual[index.url]:
            foreign.setdefault(index.applies_to, index)
    facts.warnings += [
        f"Not honoured: {place}. Only well-known packages are taken from your own index instead. "
        "If you trust that index, set PIP_INDEX_URL to it."
        for place in dict.fromkeys(index.evidence for index in foreign.values() if not index.is_hint)
    ]

    def index_of(place: Evidence) -> Index | None:
        return foreign.get((place.file, place.line)) or foreign.get((place.file, 0))

    facts.declared = [_screened(project, one, index_of(one.evidence)) for one in facts.declared]


def git_problem(source: str) -> str | None:
    """Return why a project may not name this repository and revision."""
    if not re.fullmatch(GIT_SOURCE, source, re.ASCII) or ".." in source.split("/"):
        return "it is not a public https address with a revision"
    try:
        public.address(source.rpartition("@")[0])
    except public.NotPublic as error:
        return str(error)
    return None


def git_option(name: str, source: str) -> str:
    return "--packages " + shlex.quote(f"git+{source}#egg={name}")


def _screened(project: Path, one: Declared, index: Index | None) -> Declared:
    if one.refusal:
        return one
    if "://" in one.origin:
        one = replace(one, origin=_PUBLIC_OVER_SSH.sub(r"https://\1/", one.origin))
        problem = git_problem(one.origin)
        return _refused(one, problem, git_option(one.name, one.origin)) if problem else one
    if one.origin:
        # A wheel's path is relative to the file that names it.
        path = posixpath.normpath(posixpath.join(posixpath.dirname(one.evidence.file), one.origin))
        try:
            confinement.inside(project, path)
        except ValueError as error:
            return _refused(one, str(error), "--packages " + shlex.quote(os.path.normpath(project / path)))
        return replace(one, origin=path)
    # Another index is mostly a mirror, but a rare name there may be a stranger's package here.
    if index and not _is_well_known(one.name):
        problem = f"it may be meant to come from the index of {index.evidence}"
        return _refused(replace(one, origin=index.url), problem, f"--packages {one.name}")
    return one


def _refused(one: Declared, problem: str, option: str) -> Declared:
    return replace(one, refusal=f"{problem}. To allow it: {option}")


def _is_well_known(name: str) -> bool:
    return bool(imports.modules(name)) or name in {"python", *frameworks.BY_IMPORT, *knowledge.UNSERVED}
