"""Reads Python 2 and 3 by pattern: no parser takes both, and the standard tokenizer is ten times slower."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from dlstrata.project import knowledge
from dlstrata.project.facts import Evidence, Facts, Import, Source
from dlstrata.project.readers.base import Reader
from dlstrata.stacks.features import BACKENDS

_TEXT = re.compile(
    r"#[^\n]*"
    r'|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:"""|\\?\Z)'
    r"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:'''|\\?\Z)"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?",
    re.DOTALL,
)
_IMPORT = re.compile(
    r"[\n;]([ \t]*)(?:from[ \t]+([\w.]+)[ \t]*\bimport\b[ \t]*(\([^()]*\)|(?:\\\n|[^\n;])*)"
    r"|import[ \t]+((?:\\\n|[^\n;])*))"
)
_BACKEND = re.compile(rf"""KERAS_BACKEND['"]\s*(?:\]\s*=|,)\s*['"]({"|".join(BACKENDS)})['"]""")
_NVCC = re.compile(r"""['"]nvcc[ '"]""")
_OLD_NAMES = re.compile(r"(xrange|raw_input|unicode|execfile)\(|\.has_key\(")
_PORTABLE = re.compile(
    r"version_info|\bPY[23]\b|\bNameError\b|\b(?:builtins|past|six\.moves|compat)\b.*import"
)
_PRINT = r"""print(?<![\w.]print)(?:[ \t]+(?!(?:if|else|in|is|or|and|for|as)\b)\w|[ \t]*(?:['"]|>>))"""
_EXCEPT = r"\n[ \t]*except[ \t]+(?:[\w.]+|\([^()\n]*\))[ \t]*,[ \t]*\w+[ \t]*:"
# Each row has a word to search for first, which is fast, then a pattern, Python's versions and a name.
_SYNTAX = [
    (word, re.compile(pattern), range_, what)
    for word, pattern, range_, what in [
        ("print", _PRINT, "<3", "print statement"),
        ("except", _EXCEPT, "<3", "except with a comma"),
        ("raise", r"\n[ \t]*raise[ \t]+[\w.]+[ \t]*,", "<3", "raise with a comma"),
        ("exec", r"""\n[ \t]*exec[ \t]+[\w'"]""", "<3", "exec statement"),
        ("<>", r"<>", "<3", "the <> operator"),
        ("`", r"`[^`\n]+`", "<3", "backticks"),
        ("->", r"\)[ \t]*->", ">=3", "annotation"),
        ("nonlocal", r"\n[ \t]*nonlocal[ \t]", ">=3", "nonlocal"),
        ("yield from", r"\byield from\b", ">=3", "yield from"),
        ("super()", r"super\(\)\.", ">=3", "super() with no arguments"),
        ("f'", r"f'(?<![\w']f')", ">=3.6", "f-string"),
        ('f"', r'f"(?<![\w"]f")', ">=3.6", "f-string"),
        (":=", r"\w[ \t]*:=", ">=3.8", "the := operator"),
        ("case ", r"\n[ \t]*match [^\n=]*:\s*\n[ \t]*case ", ">=3.10", "match statement"),
    ]
]  # fmt: skip
_NEW_MODULES = {"__future__.annotations": ">=3.7", "urllib.request": ">=3", "urllib.parse": ">=3"}
_NEW_MODULES |= {"pathlib": ">=3", "queue": ">=3", "configparser": ">=3", "dataclasses": ">=3.7"}


def _blank(match: re.Match[str]) -> str:
    """Replace a comment or string by spaces.

    Its length, its lines and its first quote stay, so positions hold.
    """
    text = match[0]
    first = " " if text[0] == "#" else text[0]
    if "\n" not in text:
        return first.ljust(len(text))
    return first + "\n".join(" " * len(line) for line in text[1:].split("\n"))


def read(path: str, text: str, lines: Sequence[int] | None = None) -> Source:
    """Read a source file. For a notebook's code, `lines` gives each line's number in the notebook."""
    text = "\n" + text
    code = _TEXT.sub(_blank, text)
    starts = list(accumulate(len(line) + 1 for line in code.split("\n")))
    source = Source(path)

    def line_at(position: int) -> int:
        number = bisect_right(starts, position)
        return lines[min(number, len(lines)) - 1] if lines else number

    def demand(package: str, range_: str, position: int, what: str) -> None:
        if (package, range_) not in source.demands:
            source.demands[package, range_] = Evidence(path, line_at(position), what)

    def use(name: str, position: int) -> None:
        parts = name.split(".")
        for length in range(2, len(parts) + 1):
            if known := knowledge.NAMES.get(shown := ".".join(parts[:length])):
                demand(*known, position, shown)
            if sign := knowledge.SIGNS.get(shown):
                source.signs.setdefault(sign, Evidence(path, line_at(position), shown))

    aliases: dict[str, str] = {}
    for position, name, alias, meaning, optional in _imports(code):
        source.imports.append(Import(name, line_at(position), optional))
        root = name.partition(".")[0]
        if root in knowledge.FRAMEWORKS:
            # A name that is also imported as a fall-back may mean either.
            aliases[alias] = meaning if aliases.get(alias, meaning) == meaning else ""
        if optional:
            continue
        use(name, position)
        if root in knowledge.PYTHON2_MODULES and root not in ("commands", "exceptions", "sets", "thread"):
            demand("python", "<3", position, f"import {root}")
        elif range_ := _NEW_MODULES.get(".".join(name.split(".")[:2])) or _NEW_MODULES.get(root):
            demand("python", range_, position, f"import {name}")

    if wanted := [alias for alias, meaning in aliases.items() if meaning and alias.isidentifier()]:
        seen = set()
        # Code that asks whether a name exists serves several versions.
        adapts = re.search(rf"(?:hasattr\(\s*(?:{'|'.join(wanted)})\b)|AttributeError", code)
        for match in () if adapts else re.finditer(rf"({'|'.join(wanted)})((?:\.\w+)+)", code):
            before = code[match.start() - 1]
            if not (
                match[0] in seen or before.isalnum() or before in "_." or _in_import(code, match.start())
            ):
                seen.add(match[0])
                use(aliases[match[1]] + match[2], match.start())

    for word, pattern, range_, what in _SYNTAX:
        if word in code and (found := pattern.search(code)):
            demand("python", range_, found.end() - 1, what)
    if (old := _OLD_NAMES.search(code)) and _is_python2_call(code, old):
        demand("python", "<3", old.start(), old[0].strip(".("))
    if "nvcc" in text and (called := _in_code(_NVCC, text, code, 0)):
        demand("nvcc", "", called.start(), "runs nvcc")
    if "KERAS_BACKEND" in text and (chosen := _in_code(_BACKEND, text, code, -1)):
        source.backend = chosen[1], Evidence(path, line_at(chosen.start()), f"KERAS_BACKEND={chosen[1]}")
    return source


def _imports(code: str) -> Iterator[tuple[int, str, str, str, bool]]:
    """Yield (position, full name, the name that it binds, what that name means, whether it is optional)."""
    for match in _IMPORT.finditer(code):
        indent, module, members, modules = match.groups()
        optional = (
            code[code.rfind("\n", 0, match.start() + 1) + 1] in " \t" if match[0][0] == ";" else bool(indent)
        )
        for item in (members or modules or "").replace("\\", " ").strip("() \t\n").split(","):
            if not (words := item.split()):
                continue
            name = words[0] if module is None else module + "." * (not module.endswith(".")) + words[0]
            alias = words[2] if len(words) == 3 else words[0].partition(".")[0]
            meaning = name if module is not None or len(words) == 3 else alias
            yield match.start() + 1, name.removesuffix(".*"), alias, meaning, optional


def _in_import(code: str, position: int) -> bool:
    return code[code.rfind("\n", 0, position) : position].lstrip().startswith(("import ", "from "))


def _is_python2_call(code: str, call: re.Match[str]) -> bool:
    if call[1] is None:
        return "def has_key" not in code
    defined = re.search(rf"\b{call[1]}\b(?!\()|def {call[1]}|[\w.]{call[1]}\(", code)
    return not defined and not _PORTABLE.search(code)


def _in_code(pattern: re.Pattern[str], text: str, code: str, quote: int) -> re.Match[str] | None:
    """Return the first match at the start of a string literal, so not inside a comment or a docstring."""
    return next((m for m in pattern.finditer(text) if code[m.start() + quote] in "'\""), None)


def _read(path: str, text: str, facts: Facts) -> None:
    facts.sources[path] = read(path, text)


READER = Reader("code", r".*\.pyw?", _read)
