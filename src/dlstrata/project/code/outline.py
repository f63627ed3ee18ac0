"""Finds the blocks of Python 2 or 3 by their indentation, in code whose comments and strings are blanked."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

# A line that starts with a closing bracket continues a statement, however it is indented.
_LINE = re.compile(r"\n([ \t]*)([^\s)\]}][^\n]*)")
_OPENS = re.compile(r"(def|class|try|except|if|elif|else)\b")
_ASKS_VERSION = ("version", "VERSION", "hasattr(", "PY2", "PY3", " in dir(")
_CATCHES_A_MISSING_NAME = re.compile(
    r"except\s*:|.{0,200}(Import|ModuleNotFound|Attribute|Type|Name)Error|.{0,200}Exception"
)
_LONGEST_ATTEMPT = 12  # In lines. A longer `try` is there for errors in the data, not for other versions.


@dataclass
class Block:
    keyword: str
    header: str
    start: int
    end: int
    is_decorated: bool = False
    children: list["Block"] = field(default_factory=list)


class Spans:
    """A set of positions. Its ranges are apart."""

    def __init__(self, ranges: Iterable[tuple[int, int]]) -> None:
        self._bounds = [bound for range_ in sorted(ranges) for bound in range_]

    def __contains__(self, position: int) -> bool:
        return bisect_right(self._bounds, position) % 2 == 1


def blocks(code: str) -> Block:
    top = Block("", "", 0, len(code))
    open_blocks, is_decorated = [(-1, top)], False
    for line in _LINE.finditer(code):
        indent = len(line[1].expandtabs())
        while indent <= open_blocks[-1][0]:
            open_blocks.pop()[1].end = line.start()
        if opens := _OPENS.match(line[2]):
            block = Block(opens[1], line[2], line.start(), len(code), is_decorated)
            open_blocks[-1][1].children.append(block)
            open_blocks.append((indent, block))
        is_decorated = line[2][0] == "@"
    return top


def guarded(code: str) -> Spans:
    """Return the code that has a way out if a name is missing, or that depends on a test of the version."""
    if not any(word in code for word in ("except", *_ASKS_VERSION)):
        return Spans([])
    found, pending = [], [blocks(code)]
    while pending:
        for statement in _statements(pending.pop().children):
            if _has_a_way_out(statement, code):
                found.append((statement[0].start, statement[-1].end))
            else:
                pending += statement
    return Spans(found)


def _statements(siblings: list[Block]) -> list[list[Block]]:
    """Group each `if` and `try` with its other branches."""
    groups: list[list[Block]] = []
    for block in siblings:
        if groups and block.keyword in ("elif", "else", "except") and groups[-1][-1].end == block.start:
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def _has_a_way_out(statement: list[Block], code: str) -> bool:
    first, *others = statement
    if first.keyword == "try":
        is_short = len(_LINE.findall(code, first.start, first.end)) <= _LONGEST_ATTEMPT
        return is_short and any(_CATCHES_A_MISSING_NAME.match(block.header) for block in others)
    return first.keyword == "if" and any(word in first.header for word in _ASKS_VERSION)
