"""Reads what a Python package or project says that it needs, without running any of it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement

LONGEST = 1_000  # No requirement is longer, and the parsers are slow on long text.
_MOST_VARIABLES = 20


def lenient(text: str) -> Requirement | None:
    """Parse a requirement. If its version range is no longer legal, keep the name alone."""
    if len(text) > LONGEST:
        return None
    starless = re.sub(r"([<>]=?\s*[\d.]+?)\.\*", r"\1", text)
    for attempt in (text, starless, re.sub(r"^([^;<>=!~(]*)[^;]*", r"\1", text)):
        with suppress(InvalidRequirement, RecursionError):
            return Requirement(attempt)
    return None


def applies(requirement: Requirement, python: str, extra: str = "") -> bool:
    """Tell whether the requirement's marker holds inside an image with this Python."""
    image = {
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python,
        "implementation_name": "cpython",
        "implementation_version": python,
        "platform_python_implementation": "CPython",
        "os_name": "posix",
        "sys_platform": "linux2" if python.startswith("2.") else "linux",
        "platform_system": "Linux",
        "platform_machine": "x86_64",
        "extra": extra,
    }
    try:
        return requirement.marker is None or requirement.marker.evaluate(image)
    except (ValueError, KeyError):
        return False


def from_egg_info(text: str) -> Iterator[str]:
    """Read a requires.txt, which keeps extras and markers in its section headers."""
    condition = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            condition = " and ".join(
                filter(None, [extra and f"extra == '{extra}'", marker and f"({marker})"])
            )
        elif line:
            yield f"{line}; {condition}" if condition else line


def from_setup(text: str, key: str = "install_requires") -> Iterator[tuple[int, str]]:
    """Return (line, requirement) for a literal list in a setup.py.

    It is matched by pattern, since this Python cannot parse Python 2.
    """
    text = re.sub(r"""(?m)^((?:[^#'"\n]|'[^'\n]*'|"[^"\n]*")*)#.*""", r"\1", text)
    names = [key, *re.findall(rf"\b{key}\s*=\s*([A-Za-z_]\w{{0,99}})", text)[:_MOST_VARIABLES]]
    literal = r"""'[^'\n]*'|"[^"\n]*\""""
    pattern = rf"""\b(?:{"|".join(set(names))})['"]?\s*[=:]\s*[\[(]((?:[\s,]|{literal})*)"""
    position, number = 0, 1
    for listing in re.finditer(pattern, text):
        for item in re.finditer(literal, listing[1]):
            start = listing.start(1) + item.start()
            position, number = start, number + text.count("\n", position, start)
            yield number, item[0][1:-1]
