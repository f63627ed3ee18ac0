"""Explains a missing shared library, header or program."""

import re
import shlex
from dataclasses import replace
from pathlib import PurePosixPath

from dlstrata.doctor.explanation import Context, Failure, derived
from dlstrata.doctor.log_errors import Error
from dlstrata.doctor.rules import options
from dlstrata.ecosystem import system

_LIBRARY = re.compile(r"(?<![^\s'\"(])([^\s'\"(:]+): cannot open shared object file")
_LINKED = re.compile(r"cannot find -l([\w.+-]+)")
# Packages that load a library themselves name it without "lib" or a version, each in its own words.
_LOOKED_FOR = re.compile(
    r"(?:: |^)(\w+) (?:shared )?library not found|Library \"(\w+)\" not found|no library called \"(\w+)"
    r"|(?:Could not|Couldn't|Unable to|[Ff]ailed to) (?:find|load) (?:the |lib(?:rary)? )?(\w+)"
)
_HEADER = re.compile(r"fatal error: '?([\w./+-]+?)'?(?:: No such file| file not found)")
_PROGRAM = re.compile(
    r"(?:sh|make(?:\[\d+\])?): (?:line \d+: |\d+: )?([\w./+-]+): (?:[Cc]ommand )?not found"
    r"|(?<![\w./+-])([\w./+-]+): command not found"
    r"|(?:unable to execute|failed to execute \[?|exec:|env:) ?['\"\u2018]([\w./+-]+)"
    r"|make(?:\[\d+\])?: ([\w./+-]+): No such file"
)
_NO_FILE = re.compile(r"\[Errno 2\] No such file or directory(?:: '([^']+)'(: ')?)?")
# Data files and folders have these names too.
_PLAIN_WORDS = frozenset(
    {"convert", "file", "flac", "free", "identify", "java", "latex", "less", "montage", "parallel", "patch"}
    | {"play", "time", "tree", "zip"}
)


def missing_library(error: Error, context: Context) -> Failure | None:
    if linked := _LINKED.search(error.text):
        return _add("missing-library", f"library lib{linked[1]}.so", system.for_library(f"lib{linked[1]}.so"))
    found = _LIBRARY.search(error.text)
    if error.is_aside:
        return None
    if not found:
        return _by_short_name(error)
    name = PurePosixPath(found[1]).name
    if python := re.match(r"libpython(\d\.\d+)", name):
        option = options.for_python(python[1], context)
        is_other = option and not options.has("python", f"=={python[1]}.*", context)
        cure = f"Run on that Python, with {option}. Or take" if is_other else "Take"
        cure += (
            f" that package anew with `--packages NAME`, or compile the project's own with {options.BUILD}."
        )
        return derived(
            "missing-libpython",
            f"A compiled module was built for Python {python[1]}, and needs its {name}.",
            cure,
        )
    if failure := _add("missing-library", f"shared library {name}", system.for_library(name)):
        return failure
    if others := system.versions_of(name):
        cause = f"A compiled module needs {name}, and Debian 12 has only {', '.join(others)}."
        cure = "Take a wheel that bundles it, with `--packages NAME==VERSION`. "
        cure += f"Compile the project's own with {options.BUILD}."
        return derived("library-of-another-system", cause, cure)
    if "/" in found[1] or not name.startswith("lib") or name.endswith(".so"):
        cause = f"{name} is missing. It seems to be a library that the project compiles."
        command = context.unbuilt.get(name.partition(".")[0])
        cure = f"Add `--setup {shlex.quote(command)}`." if command else f"Compile it with {options.BUILD}."
        return derived("unbuilt-extension", cause, cure, inferred=not command)
    cure = f"Add `--system NAME`. On Debian 12, `apt-file search {shlex.quote(name)}` gives the name."
    return derived("missing-library", f"The image has no shared library {name}.", cure, inferred=True)


def _by_short_name(error: Error) -> Failure | None:
    found = _LOOKED_FOR.search(error.text)
    if not found or "lib" not in error.text.lower():
        return None
    short = next(filter(None, found.groups())).removeprefix("lib").replace("OpenGL", "GL")
    names = system.versions_of(f"lib{short}.so") or system.versions_of(f"lib{short.lower()}.so")
    return (
        _add("missing-library", f"shared library {names[-1]}", system.for_library(names[-1]))
        if names
        else None
    )


def missing_header(error: Error, context: Context) -> Failure | None:
    found = _HEADER.search(error.text)
    return _add("missing-header", f"header {found[1]}", system.for_header(found[1])) if found else None


def missing_program(error: Error, context: Context) -> Failure | None:
    found = _PROGRAM.search(error.text)
    names = [name for name in found.groups() if name] if found else _not_started(error)
    for name in names:
        if PurePosixPath(name).name == "nvcc":
            return derived("missing-program", "The image has no nvcc.", "Add `--extras nvcc`.")
        if failure := _add("missing-program", f"program {name}", system.for_program(name)):
            return replace(failure, inferred=error.is_aside)  # The code went on, and may not have needed it.
    return None


def _not_started(error: Error) -> list[str]:
    """Return the programs that `subprocess` may have failed to start. It words that like a missing file."""
    found = _NO_FILE.search(error.text)
    if not found:
        return []
    name, in_subprocess = found[1], "_execute_child" in error.whole
    if not name:  # Python 2 does not name it.
        quoted = [word for line in error.code for word in re.findall(r"['\"]([\w+-]+)['\" ]", line)]
        return quoted if in_subprocess else []
    is_likely = not error.traceback and "/" not in name and name not in _PLAIN_WORDS
    return [name] if in_subprocess or found[2] or is_likely else []


def _add(name: str, what: str, package: str | None) -> Failure | None:
    if not package:
        return None
    return derived(
        name, f"The image has no {what}. Debian has it in {package}.", f"Add `--system {package}`."
    )
