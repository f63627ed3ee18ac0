"""Decides which Debian packages a project gets, and whether it needs the compiler."""

import posixpath
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

from dlstrata.ecosystem import system
from dlstrata.errors import BadInput
from dlstrata.planning.inputs import Inputs
from dlstrata.planning.needs import Needs
from dlstrata.planning.request import SAVED
from dlstrata.planning.select_packages import Additions, listed
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence, Facts
from dlstrata.stacks.schema import Layer
from dlstrata.stacks.variant import Variant

_COMPILERS = {"gcc", "g++", "cc", "c++", "make", "cmake", "cython", "cythonize"}
_MOST_FOR_ONE_PROJECT = 15  # A longer list sets up a whole workstation.
_IN_EVERY_IMAGE = {"gzip", "gunzip", "xz", "time", "nm"}
_SCREEN = ("xvfb", "libgl1", "libgl1-mesa-dri", "libglu1-mesa")
_RENDERS = re.compile(r"\._?render\(|\bMonitor\(|\.monitor\.start\(|\bvisualize ?= ?(?!False)|\brendering\b")
_LOADS_TK = re.compile(
    r"([tT]kinter|tk[A-Z]\w+|ttk|turtle|PIL\.ImageTk|matplotlib\.backends\.backend_tkagg)\b"
)
_BOX_2D = re.compile(knowledge.GYM["extras"]["box2d"])
_LOCALE = re.compile(r"""['"]([a-z]{2,3}_[A-Z]{2}(?:\.[\w-]{1,20})?(?:@\w{1,20})?)['"]""")


@dataclass(frozen=True)
class Tools:
    packages: tuple[Declared, ...]
    compiler: bool
    warnings: list[str]


def choose(inputs: Inputs, needs: Needs, image: Variant, added: Additions) -> Tools:
    facts, stack = inputs.facts, image.file.stack
    if inputs.system and image.base:
        raise BadInput(
            "--system adds Debian's packages, which do not fit a --base. Install them in that image."
        )
    has_sources = bool({"c", "cython"} & facts.native.keys())
    compiles = has_sources or bool(_COMPILERS & needs.programs.keys()) or needs.imports("pyximport")
    wanted, skipped = _declared(inputs, needs, compiles or any(one.origin for one in added.packages.values()))
    warnings = (
        [f"Not installed, since the code seems not to need them: {listed(skipped)}. --system adds one."]
        if skipped
        else []
    )
    programs = {
        kind: facts.native[kind] for kind in ("make", "cmake") if has_sources and kind in facts.native
    }
    programs |= {"make": programs["cmake"]} if "cmake" in programs else {}
    for program, place in (programs | needs.programs).items():
        name = None if program in _IN_EVERY_IMAGE else system.for_program(program)
        if name and not knowledge.NEVER_SYSTEM.fullmatch(name):
            wanted.setdefault(name, Declared(name, "", place))
    if drawing := _renders(needs, facts):
        wanted = {name: Declared(name, "", drawing) for name in _SCREEN} | wanted
    for module, place, _ in needs.foreign:
        if _LOADS_TK.match(module):
            wanted.setdefault(system.FOR_TK, Declared(system.FOR_TK, "", place))
    wanted |= {one.name: one for one in _locales(inputs, needs)}
    held = stack.layers.get("system", Layer()).apt
    wanted = {name: one for name, one in wanted.items() if name not in (*held, *inputs.request.without)}
    if inputs.saved:
        warnings = [
            f"{one.evidence} is not in {SAVED}. Add it to apt under [layers.system] there."
            for one in wanted.values()
        ]
        wanted = {}
    wanted |= {
        name: Declared(name, "", Evidence("--system", 0, name), is_users=True) for name in inputs.system
    }
    return Tools(tuple(wanted.values()), compiles and "compiler" not in image.layers, warnings)


def _renders(needs: Needs, facts: Facts) -> Evidence | None:
    """Return the place where code draws with OpenGL, which needs a screen even to make an image."""
    for name, place, is_optional in needs.foreign:
        if name.partition(".")[0] in ("pyglet", "pyvirtualdisplay") and not is_optional:
            return place
    if not needs.imports("gym"):
        return None
    # Early releases open the screen as soon as such an environment is loaded.
    is_early = facts.day and facts.day.year < 2018
    return needs.find(_RENDERS) or (needs.find(_BOX_2D) if is_early else None)


def _locales(inputs: Inputs, needs: Needs) -> list[Declared]:
    """Return Debian's package of locales, with the names that the code or its scripts use as its extras."""
    found = {
        text: Evidence("the command", 0, text)
        for text in (*inputs.assigned.values(), *inputs.variables.values())
    }
    for source in needs.sources:
        for match in _LOCALE.finditer(source.text) if "setlocale" in source.code else ():
            found.setdefault(match[1], source.place(match.start(), match[1]))
    names = [name for name in found if _LOCALE.fullmatch(f"'{name}'") and system.locale(name)]
    return [Declared("locales", "", found[names[0]], extras=tuple(names))] if names else []


def _declared(inputs: Inputs, needs: Needs, compiles: bool) -> tuple[dict[str, Declared], list[str]]:
    """Return the declared packages, and those that only served to set up the author's machine."""
    wanted, skipped = {}, []
    lengths = Counter(one.evidence.file for one in inputs.facts.system)
    for one in (one for one in inputs.facts.system if needs.is_concerned(one.evidence.file)):
        is_long = lengths[one.evidence.file] > _MOST_FOR_ONE_PROJECT
        if one.name.endswith("-dev"):
            is_needed = compiles and not is_long
        else:
            is_doubtful = one.name in knowledge.BUILD_TOOLS or (is_long and not one.name.startswith("lib"))
            is_needed = not is_doubtful or needs.mentions(one.name)
        if knowledge.NEVER_SYSTEM.fullmatch(one.name) or (one.only_if_used and not is_needed):
            skipped.append(f"{one.name} ({one.evidence.file}:{one.evidence.line})")
        elif one.name not in wanted:
            wanted[one.name] = one
    return wanted, list(dict.fromkeys(skipped))


def is_named(name: str, inputs: Inputs, added: Additions) -> bool:
    """Tell whether a name given to --without is that of a system package, and of no Python package."""
    known = any(one.name == name for one in inputs.facts.system) or system.is_added(name)
    return known and name not in added.packages


def unbuilt(inputs: Inputs) -> dict[str, str]:
    """Return the modules that the project's own sources may give, each with the command that builds them."""
    facts = inputs.facts
    builders = {path: "make" for path in facts.commands if posixpath.basename(path).lower() == "makefile"}
    for path, source in facts.sources.items():
        if posixpath.basename(path) == "setup.py" and "ext_modules" in source.code:
            builders[path] = "python setup.py build_ext --inplace"
    # A Makefile wins over the setup.py that it calls, and the topmost over those below it.
    ordered = sorted(builders, key=lambda path: builders[path] == "make")
    by_folder = {PurePosixPath(path).parent: builders[path] for path in ordered}
    found: dict[str, str] = {}
    for extension in map(PurePosixPath, facts.extensions):
        if top := next((folder for folder in reversed(extension.parents) if folder in by_folder), None):
            folder = posixpath.relpath(top, inputs.workdir)
            command = by_folder[top] if folder == "." else f"cd {shlex.quote(folder)} && {by_folder[top]}"
            found.setdefault(extension.name.partition(".")[0], command)
    return found
