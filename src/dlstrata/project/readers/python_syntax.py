"""Finds what shows which Python a file is for. It takes code whose comments and strings are blanked."""

import re
from collections.abc import Iterator

from dlstrata.project import knowledge

_PRINT = r"""print(?<![\w.]print)(?:[ \t]+(?!(?:if|else|in|is|or|and|for|as)\b)\w|[ \t]*(?:['"]|>>))"""
_EXCEPT = r"\n[ \t]*except[ \t]+(?:[\w.]+|\([^()\n]*\))[ \t]*,[ \t]*\w+[ \t]*:"
_ARGUMENTS = r"(?:[^()\n]|\([^()\n]{0,200}\)){0,200}"
_SHUFFLE = r"\b(\w{1,40}) *= *(?:range|zip)\([^\n]{0,200}\n\s*[\w.]{0,40}shuffle\(\1\)"
# Each row has a word to search for first, which is fast, then a pattern, Python's versions and a name.
# A pattern that starts with a letter is found faster, so many check the word's start by looking behind.
_SYNTAX = [
    ("print", _PRINT, "<3", "print statement"),
    ("except", _EXCEPT, "<3", "except with a comma"),
    ("raise", r"\n[ \t]*raise[ \t]+[\w.]+[ \t]*,", "<3", "raise with a comma"),
    ("exec", r"""\n[ \t]*exec[ \t]+[\w'"]""", "<3", "exec statement"),
    ("<>", r"<>", "<3", "the <> operator"),
    ("`", r"`[^`\n]+`", "<3", "backticks"),
    ("lambda", r"lambda(?<!\wlambda)[ \t]*\(\w+,", "<3", "a tuple as a parameter"),
    ("ur", r"""ur['"](?<!\wur.)""", "<3", "a ur string"),
    ("\n\t", r"\n {4,}[^\s(\[{][^\n]{0,200}:[ ]*\n\t[^\s)\]}]", "<3", "tabs mixed with spaces"),
    ("->", r"\)[ \t]*->", ">=3", "annotation"),
    ("def ", r"def (?<!\wdef )\w+\((?:[\w ]{1,40},){0,20} *\w+ *: *\w", ">=3", "annotation"),
    ("nonlocal", r"\n[ \t]*nonlocal[ \t]", ">=3", "nonlocal"),
    ("yield from", r"\byield from\b", ">=3", "yield from"),
    ("[*", r"\[\*\w|\{\*\*\w", ">=3", "unpacking in a list"),
    (", *", r"\[[\w., -]{1,100}, \*\w[\w.]{0,80}[\],]", ">=3", "unpacking in a list"),
    (", *", r"[=,(] ?\([\w., -]{1,100}, \*\w[\w.]{0,80}[),]", ">=3", "unpacking in a tuple"),
    ("(*", r"[=,(] ?\(\*\w[\w.]{0,80},", ">=3", "unpacking in a tuple"),
    (", *", r"\n[ \t]{0,80}\w[\w, ]{0,100}, \*\w{1,80} = ", ">=3", "a starred target"),
    (", *,", r", \*,", ">=3", "a keyword-only parameter"),
    (" @ ", r"[\w)\]] @ [\w(]", ">=3", "the @ operator"),
    ("super()", r"super\(\)\.", ">=3", "super() with no arguments"),
    ("f'", r"f'(?<![\w']f')", ">=3.6", "f-string"),
    ('f"', r'f"(?<![\w"]f")', ">=3.6", "f-string"),
    (":=", r"\w[ \t]*:=", ">=3.8", "the := operator"),
    ("case ", r"\n[ \t]*match [^\n=]*:\s*\n[ \t]*case ", ">=3.10", "match statement"),
]  # fmt: skip
# These load on either Python, and fail on one of them when they run.
_IDIOMS = [
    (".has_key(", r"\.has_key\(", "<3", "has_key"),
    (".iter", r"\.iter(?:items|keys|values)\(\)", "<3", "iteritems"),
    ("()[", r"\.(?:keys|values|items)\(\)\[", "<3", "an index into keys()"),
    ("len(", r"len(?<!\wlen)\((?:map|zip|filter)\(", "<3", "len() of map()"),
    ("array(", r"array\((?:map|zip)\(", "<3", "an array of map()"),
    ("zip(", rf"zip(?<!\wzip)\({_ARGUMENTS}\)\[", "<3", "an index into zip()"),
    ("range(", rf"range(?<!\wrange)\({_ARGUMENTS}\) *\+ *(?:\[|range)", "<3", "range() as a list"),
    ("shuffle(", _SHUFFLE, "<3", "a shuffled range()"),
    ("sys.", r"\bsys\.(?:maxint|setdefaultencoding)\b", "<3", "sys of Python 2"),
    ("urllib.url", r"\burllib\.url(?:open|retrieve)\b", "<3", "urllib of Python 2"),
    ("izip", r"\bitertools\.izip|from itertools import[^\n]{0,200}izip", "<3", "izip"),
    ("exist_ok", r"\bexist_ok *=", ">=3", "exist_ok"),
    ("encoding", rf"(?:[^\w.]open|pickle\.loads?)\({_ARGUMENTS}\bencoding *=", ">=3", "encoding="),
]  # fmt: skip
_SYNTAX_ROWS, _IDIOM_ROWS = ([(w, re.compile(p), r, n) for w, p, r, n in rows] for rows in (_SYNTAX, _IDIOMS))
_PRINT_KEYWORD = re.compile(rf"print(?<![\w.]print)\({_ARGUMENTS}\b(?:end|file|sep|flush) *=")
_CODING = re.compile(r"coding[:=]")
_OLD_BUILTINS = ("xrange", "raw_input", "unicode", "execfile", "reduce")
_PORTABLE = re.compile(
    r"version_info|\bPY[23]\b|\bNameError\b|\b(?:builtins|past|six\.moves|compat|io|codecs)\b[^\n]{0,200}import"
)
_NEW_MODULES = {"__future__.annotations": ">=3.7", "urllib.request": ">=3", "urllib.parse": ">=3"}
_NEW_MODULES |= {"pathlib": ">=3", "queue": ">=3", "configparser": ">=3", "dataclasses": ">=3.6"}
_NEW_MODULES |= {"_pickle": ">=3", "tkinter": ">=3", "typing": ">=3", "statistics": ">=3"}
_ALSO_PROJECTS_OWN = ("commands", "exceptions", "sets", "thread")

Sign = tuple[int, str, str]  # A position, Python's versions, and a name.


def of_import(name: str) -> str | None:
    root = name.partition(".")[0]
    if root in knowledge.PYTHON2_MODULES and root not in _ALSO_PROJECTS_OWN:
        return "<3"
    return _NEW_MODULES.get(".".join(name.split(".")[:2])) or _NEW_MODULES.get(root)


def lacks_coding_line(text: str) -> bool:
    """Tell whether Python 2 would refuse the file for its letters outside ASCII."""
    return not text.isascii() and not _CODING.search("\n".join(text.split("\n", 3)[:3]))


def syntax(code: str) -> Iterator[Sign]:
    """Yield what keeps the file from loading on other versions."""
    for word, pattern, range_, what in _SYNTAX_ROWS:
        if word in code and (found := pattern.search(code)):
            yield found.end() - 1, range_, what
    if "print(" in code and "print_function" not in code and (found := _PRINT_KEYWORD.search(code)):
        yield found.start(), ">=3", "print() with a keyword"


def idioms(code: str) -> Iterator[Sign]:
    """Yield what fails on other versions once it runs."""
    found = [
        (match.start() + 1, range_, what)
        for word, pattern, range_, what in _IDIOM_ROWS
        if word in code and f"def {what}" not in code
        for match in pattern.finditer(code)
    ]
    for name in _OLD_BUILTINS:
        # It may be the file's own, or come from a module that serves both versions.
        if f"{name}(" in code and not re.search(rf"(?<![\w.]){name}\b(?!\()|def {name}\b", code):
            found += [(match.start(), "<3", name) for match in re.finditer(rf"(?<![\w.]){name}\(", code)]
    if found and not _PORTABLE.search(code):
        yield from found
