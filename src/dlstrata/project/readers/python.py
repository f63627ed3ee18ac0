"""Reads Python 2 and 3 by pattern: no parser takes both, and the standard tokenizer is ten times slower."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from dlstrata import frameworks
from dlstrata.ecosystem import api
from dlstrata.frameworks import KERAS_BACKENDS
from dlstrata.project import knowledge
from dlstrata.project.code import outline
from dlstrata.project.facts import Demand, Facts, Import, Source, Use
from dlstrata.project.readers import python_syntax
from dlstrata.project.readers.base import Reader

_TEXT = re.compile(
    r"#[^\n]*"
    r'|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:"""|\\?\Z)'
    r"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:'''|\\?\Z)"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?",
    re.DOTALL,
)
_IMPORT = re.compile(
    r"[\n;:]([ \t]*)(?:from[ \t]+([\w.]+)[ \t]*\bimport\b[ \t]*(\([^()]*\)|(?:\\\n|[^\n;])*)"
    r"|import[ \t]+((?:\\\n|[^\n;])*))"
)
_BACKEND = re.compile(rf"""KERAS_BACKEND['"]\s*(?:\]\s*=|,)\s*['"]({"|".join(KERAS_BACKENDS)})['"]""")
_PLAIDML = re.compile(r"""KERAS_BACKEND['"]\s*(?:\]\s*=|,)\s*['"]plaidml""")
_NVCC = re.compile(r"""['"]nvcc[ '"]""")
_STARTS = re.compile(r"""(?:system|[pP]open|call|check_output|\.run)\(\s*(?:\[\s*)?f?['"]([\w.+-]+)[ '"]""")
_ARGUMENT = re.compile(r"[(\[{]|[)\]}]|\b(\w+)\s*=(?!=)")
_LONGEST_CALL = 1000
_LONGEST_NAME = 300
_MOST_ALTERNATIVES = 300  # A pattern tries each in turn, so beyond this a look-up is faster.
_FOLLOWED = {*frameworks.BY_IMPORT, *knowledge.FOLLOWED}


def _blank(match: re.Match[str]) -> str:
    """Replace a comment or string by spaces.

    Its length, its lines and its first quote stay, so positions hold.
    """
    text = match[0]
    first = " " if text[0] == "#" else text[0]
    if "\n" not in text:
        return first.ljust(len(text))
    return first + "\n".join(" " * len(line) for line in text[1:].split("\n"))


class _Reading:
    def __init__(self, path: str, text: str, lines: Sequence[int] | None) -> None:
        self.source = Source(path, text=text, code=_TEXT.sub(_blank, text), lines=lines)
        self.place = self.source.place

    def demand(
        self, demand: Demand, what: str, position: int, on_load: bool = False, stand_in: str = ""
    ) -> None:
        self.source.uses.append(Use(demand, self.place(position, what), position, on_load, stand_in))

    def name(self, name: str, position: int, on_load: bool = False, stand_in: str = "") -> None:
        if known := knowledge.demand_of(name):
            self.demand(*known, position, on_load, stand_in)
        for sign, shown in _signs(name):
            if sign not in self.source.signs:
                self.source.signs[sign] = self.place(position, shown)

    def imports(self) -> dict[str, str]:
        """Record the imports, and return what each name means that comes from a package that we follow."""
        aliases: dict[str, str] = {}
        for position, name, alias, meaning, optional in _imports(self.source.code):
            self.source.imports.append(Import(name, self.place(position, "").line, optional, position))
            if range_ := python_syntax.of_import(name):
                is_sure = not optional and range_ in (
                    "<3",
                    ">=3.7",
                )  # Many of Python 3's modules have a backport.
                self.demand(("python", range_), f"import {name}", position, is_sure)
            if name.partition(".")[0] in _FOLLOWED:
                has_stand_in = name.startswith(knowledge.WITH_STAND_INS) and meaning == name
                self.name(name, position, not optional, alias if has_stand_in and alias != "*" else "")
                if alias == "*":
                    calls = (call.rpartition(".") for call in knowledge.CALLS)
                    aliases |= {last: f"{name}.{last}" for module, _, last in calls if module == name}
                # A name that is also imported as a fall-back may mean either.
                aliases[alias] = meaning if aliases.get(alias, meaning) == meaning else ""
            elif alias in aliases:
                aliases[alias] = ""
        return {alias: meaning for alias, meaning in aliases.items() if meaning and alias.isidentifier()}

    def names(self, aliases: dict[str, str]) -> None:
        code, plain = self.source.code, set()
        alias = "|".join(aliases) if len(aliases) <= _MOST_ALTERNATIVES else r"\w+"
        for match in re.finditer(rf"({alias})\b((?:\.\w+)*)(\()?", code):
            if match[0] in plain or match[1] not in aliases:
                continue
            start, before = match.start(), code[match.start() - 1]
            if before.isalnum() or before in "_." or not (match[2] or match[3]):
                continue
            name = aliases[match[1]] + match[2]
            if code.endswith(("import ", "from ", "def "), 0, start):
                continue
            if match[2]:
                self.name(name, start)
            has_keywords = match[3] and api.has_changed_keywords(name)
            if not (has_keywords or knowledge.demand_of(name) or name in knowledge.CALLS):
                plain.add(match[0])
            if match[3]:
                if name in knowledge.CALLS:
                    self.demand(knowledge.CALLS[name], f"{name}()", start)
                for keyword in _keywords(code, match.end()) if has_keywords else ():
                    if known := knowledge.demand_of(name, keyword):
                        self.demand(*known, start)

    def idioms(self) -> None:
        imported = {one.name.partition(".")[0] for one in self.source.imports}
        text, code = self.source.text, self.source.code
        for idiom in (one for one in knowledge.IDIOMS.values() if one.beside in imported):
            starts = [match.start() for match in idiom.pattern.finditer(text if idiom.in_strings else code)]
            if starts and idiom.only_with.search(text) and not idiom.unless.search(text):
                for start in starts:
                    if code[start] != " ":  # Otherwise it is in a comment or a docstring.
                        self.demand(idiom.demand, idiom.name, start)
        for beside, package, pattern in knowledge.IMPLIED_BY_TEXT:
            matches = pattern.finditer(text) if beside in imported else ()
            if match := next((one for one in matches if code[one.start()] != " "), None):
                self.source.signs.setdefault(package, self.place(match.start(), f"{beside} with {package}"))


def read(path: str, text: str, lines: Sequence[int] | None = None) -> Source:
    """Read a source file. For a notebook's code, `lines` gives each line's number in the notebook."""
    reading = _Reading(path, "\n" + text, lines)
    source, text, code = reading.source, reading.source.text, reading.source.code
    if aliases := reading.imports():
        reading.names(aliases)
    reading.idioms()
    for position, range_, what in python_syntax.idioms(code):
        reading.demand(("python", range_), what, position)
    if not lines and python_syntax.lacks_coding_line(text):
        reading.demand(("python", ">=3"), "text outside ASCII with no coding line", 1)
    # Code that tries a name, or asks for the version first, serves several versions.
    guarded = outline.guarded(code) if source.uses else outline.Spans([])
    source.uses = [use for use in source.uses if use.position not in guarded]
    for position, range_, what in python_syntax.syntax(code):
        reading.demand(("python", range_), what, position, on_load=True)

    if "nvcc" in text and (called := _in_code(_NVCC, text, code, 0)):
        reading.demand(("nvcc", ""), "runs nvcc", called.start(), on_load=True)
    if "KERAS_BACKEND" in text and (chosen := _in_code(_BACKEND, text, code, -1)):
        source.backend = chosen[1], reading.place(chosen.start(), f"KERAS_BACKEND={chosen[1]}")
    elif "plaidml" in text and (chosen := _in_code(_PLAIDML, text, code, -1)):
        source.backend = (
            "tensorflow",
            reading.place(chosen.start(), "PlaidML, for which TensorFlow stands in"),
        )
    for match in _STARTS.finditer(text) if "subprocess" in code or "os." in code else ():
        if code[match.start()] != " ":
            source.programs.setdefault(match[1], reading.place(match.start(), f"runs {match[1]}"))
    for use in source.uses:
        source.demands.setdefault(use.demand, use.evidence)
    return source


def strings(source: Source) -> Iterator[str]:
    """Yield the text of the string literals. Those in triple quotes are mostly prose, and are left out."""
    return (match[0][1:-1] for match in literals(source))


def literals(source: Source) -> Iterator[re.Match[str]]:
    """Yield the same literals as they are written, with their quotes and positions."""
    return (match for match in _TEXT.finditer(source.text) if not match[0].startswith(("#", '"""', "'''")))


@cache
def _signs(name: str) -> list[tuple[str, str]]:
    starts = knowledge.prefixes(name)
    return [(sign, start) for sign, names in knowledge.SIGNS.items() for start in starts if start in names]


def _keywords(code: str, start: int) -> Iterator[str]:
    """Yield the keywords of the call whose arguments begin at `start`."""
    depth = 0
    for match in _ARGUMENT.finditer(code, start, start + _LONGEST_CALL):
        if match[1] is None:
            depth += 1 if match[0] in "([{" else -1
            if depth < 0:
                return
        elif depth == 0:
            yield match[1]


def _imports(code: str) -> Iterator[tuple[int, str, str, str, bool]]:
    """Yield (position, full name, the name that it binds, what that name means, whether it is optional)."""
    for match in _IMPORT.finditer(code):
        indent, module, members, modules = match.groups()
        line = code.rfind("\n", max(match.start() - _LONGEST_CALL, 0), match.start() + 1)
        optional = {";": code[line + 1] in " \t", ":": True}.get(match[0][0], bool(indent))
        for item in (members or modules or "").replace("\\", " ").strip("() \t\n").split(","):
            if not (words := item.split()) or len(module or "") + len(item.strip()) > _LONGEST_NAME:
                continue
            name = words[0] if module is None else module + ("" if module.endswith(".") else ".") + words[0]
            alias = words[2] if len(words) == 3 else words[0].partition(".")[0]
            meaning = name if module is not None or len(words) == 3 else alias
            yield match.start() + 1, name.removesuffix(".*"), alias, meaning, optional


def _in_code(pattern: re.Pattern[str], text: str, code: str, quote: int) -> re.Match[str] | None:
    """Return the first match at the start of a string literal, so not inside a comment or a docstring."""
    return next((m for m in pattern.finditer(text) if code[m.start() + quote] in "'\""), None)


def _read(path: str, text: str, facts: Facts) -> None:
    facts.sources[path] = read(path, text)


READER = Reader("code", r".*\.pyw?", _read)
