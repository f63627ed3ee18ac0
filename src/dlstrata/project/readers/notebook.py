"""Takes the code out of a notebook, with each line's number in the file."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dlstrata.project.facts import Declared, Evidence, Facts
from dlstrata.project.readers import python, readme
from dlstrata.project.readers.base import Include, Reader

LARGEST_NOTEBOOK = 50_000_000  # Most of a notebook is output.
LARGEST_CODE = 5_000_000
_FARTHEST = 5_000_000  # The most output that is searched for the next line of code.
_PYTHON_CELLS = ("%%time", "%%capture", "%%prun")
_IN_A_SHELL = re.compile(r"(\w{1,80} ?= ?)?!")
_PROGRAM = re.compile(r"(?:!|&&|[;|]) {0,9}([\w.+-]{1,40})(?= |$)")


@dataclass
class Notebook:
    code: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    magics: list[tuple[int, str]] = field(default_factory=list)
    python: str = ""


def read(text: str) -> Notebook:
    """Raise ValueError if the text is not a notebook."""
    try:
        document = json.loads(text)
        cells = document.get("cells") or [
            c for sheet in document.get("worksheets", []) for c in sheet["cells"]
        ]
        language = document.get("metadata", {}).get("language_info", {})
        lines = list(_lines(cells)) if language.get("name", "python") == "python" else []
    except (AttributeError, KeyError, TypeError, RecursionError):
        raise ValueError("it is not laid out like a notebook") from None
    found = Notebook(python=str(language.get("version", "")) if lines else "")
    # Lines that are saved in another way are searched for in vain, and that has a budget.
    position, number, budget = 0, 1, 20 * len(text)
    for line, is_python in lines:
        # Jupyter saves a line of code on a line of its own.
        quoted = json.dumps(line, ensure_ascii=False)[:-1][:30]
        if line.isascii() and line.strip():
            reach = min(_FARTHEST if budget > 0 else 1000, len(text) - position)
            if (at := text.find(quoted, position, position + reach)) >= 0:
                number, position = number + text.count("\n", position, at), at + 1
            else:
                budget -= reach
        if not is_python or re.match(r"\s*(\w+\s*=\s*)?(![^=]|%\w)|\s*pip3? install |\s*\?|.*\w\?+$", line):
            found.magics.append((number, line.strip()))
            line = ""
        found.code.append(line)
        found.numbers.append(number)
    return found


def _lines(cells: list[dict[str, Any]]) -> Iterator[tuple[str, bool]]:
    size = 0
    for cell in cells:
        if cell.get("cell_type") == "code":
            text = "".join(cell.get("source") or cell.get("input") or "")
            if (size := size + len(text) + 1) > LARGEST_CODE:
                raise ValueError(f"it has over {LARGEST_CODE:,} characters of code")
            is_python = not text.lstrip().startswith("%%") or text.lstrip().startswith(_PYTHON_CELLS)
            for line in re.split(r"\r\n?|\n", text):
                yield line, is_python and not line.lstrip().startswith("%%")


def _read(path: str, text: str, facts: Facts) -> list[Include]:
    cells = read(text)
    facts.sources[path] = python.read(path, "\n".join(cells.code), cells.numbers)
    for number, line in cells.magics:
        for program in _PROGRAM.findall(line) if _IN_A_SHELL.match(line) else ():
            facts.sources[path].programs.setdefault(program, Evidence(path, number, f"runs {program}"))
    includes = readme.read_commands(path, cells.magics, facts)
    if major := re.match(r"[23]\b", cells.python):
        facts.declared.append(
            Declared("python", f"=={major[0]}.*", Evidence(path, 0, f"Python {cells.python}"))
        )
    return includes


READER = Reader("notebook", r".*\.ipynb", _read, LARGEST_NOTEBOOK)
