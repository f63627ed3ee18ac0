"""Reads the commands in a README: install lines, and a choice of Keras backend. Notebooks have them too."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dlstrata.project.facts import Declared, Evidence, Facts
from dlstrata.project.readers import specs
from dlstrata.project.readers.base import Reader
from dlstrata.stacks.features import BACKENDS

_INSTALL = re.compile(r"\b(pip[23]?|conda|mamba) +install +([^`\n#;&|]*)")
_TAKES_A_VALUE = re.compile(r"-[rcnpift]|--(requirement|channel|name|prefix|[\w-]*url|find-links|target)")
_BACKEND = re.compile(rf"KERAS_BACKEND[= ]['\"]?({'|'.join(BACKENDS)})\b")


def from_commands(path: str, lines: Iterable[tuple[int, str]]) -> Iterator[Declared]:
    """Yield what install lines name. A sentence may follow on the line, so each counts only if imported."""
    for number, line in lines:
        if version := re.match(r"%tensorflow_version +([12])", line):
            yield Declared("tensorflow", f"=={version[1]}.*", Evidence(path, number, line))
        if python := re.search(r"\bconda +create\b.*\bpython=+(\d\.\d+)", line):
            yield Declared("python", f"=={python[1]}.*", Evidence(path, number, f"python={python[1]}"))
        for command in _INSTALL.finditer(line):
            words = [word.strip("'\"") for word in command[2].split()]
            for before, word in zip(["", *words], words, strict=False):
                read = specs.pip if command[1].startswith("pip") else specs.conda
                if (
                    word[:1] != "-"
                    and not _TAKES_A_VALUE.fullmatch(before)
                    and (one := read(word, path, number))
                ):
                    yield replace(one, exported=True)


def read_commands(path: str, lines: Sequence[tuple[int, str]], facts: Facts) -> None:
    facts.declared += from_commands(path, lines)
    named = {m[1]: Evidence(path, number, m[0]) for number, line in lines if (m := _BACKEND.search(line))}
    if len(named) == 1:  # A README that shows several leaves the choice open.
        facts.backends += named.items()


def _read(path: str, text: str, facts: Facts) -> None:
    read_commands(path, list(enumerate(text.split("\n"), 1)), facts)


READER = Reader("readme", r"(readme|install(ation)?)(\.(md|rst|txt|markdown))?", _read)
