"""Has Python's own functions behave as on Windows. process/windows_paths.c sees to the system's."""

from __future__ import absolute_import

import functools
import os
import re
import sys

from .. import MYPY, journal, paths
from ..errors import USAGE, Refusal

if MYPY:
    from typing import Any, Callable, Iterator, List  # noqa: F401

_TEXT = (str, type(b"".decode()))
_OF_WINDOWS = re.compile(r"^[A-Za-z]:[\\/]|\\")
_FOLDER_BEFORE_A_WILDCARD = re.compile(r"[^*?[]*(?=[\\/][^\\/]*[*?[])")


def default_encoding(name):
    # type: (str) -> None
    """Have open() take the code page that it took on the author's machine."""
    import codecs
    import locale

    try:
        codecs.lookup(name)
    except LookupError:
        raise Refusal(USAGE, "DLSTRATA_ENCODING=%s is no encoding. Give one such as cp1252." % name)
    journal.repair("windows-encoding", name)
    for module in [locale] + ([__import__("_bootlocale")] if sys.version_info[0] > 2 else []):
        module.getpreferredencoding = lambda do_setlocale=True: name  # type: ignore[attr-defined]


def paths_and_listings(gives_backslashes):
    # type: (bool) -> None
    import glob
    import ntpath

    journal.repair("windows-paths")
    for name in ("split", "basename", "dirname", "isabs"):
        setattr(os.path, name, _either(getattr(os.path, name), getattr(ntpath, name)))
    # Windows lists a folder in order, and code pairs two lists of files on the strength of that.
    listdir, walk, iglob = os.listdir, os.walk, glob.iglob

    def sorted_walk(*arguments, **options):
        # type: (*Any, **Any) -> Iterator[Any]
        for top, folders, files in walk(*arguments, **options):
            folders[:] = _in_order(folders)
            yield top, folders, _in_order(files)

    def matches(pathname, **options):
        # type: (Any, **Any) -> List[Any]
        caller = sys._getframe(2).f_code.co_filename
        if caller.startswith((paths.PREFIX, paths.HOME)) or not isinstance(pathname, _TEXT):
            return list(iglob(pathname, **options))
        return _windows_glob(functools.partial(iglob, **options), pathname, gives_backslashes)

    vars(os).update(listdir=lambda path=".": _in_order(listdir(path)), walk=sorted_walk)
    vars(glob).update(
        glob=lambda pathname, **options: matches(pathname, **options),
        iglob=lambda pathname, **options: iter(matches(pathname, **options)),
    )


def _in_order(names):
    # type: (Any) -> List[Any]
    return sorted(names, key=lambda name: name.upper())


def _either(on_linux, on_windows):
    # type: (Callable[[Any], Any], Callable[[Any], Any]) -> Callable[[Any], Any]
    @functools.wraps(on_linux)
    def chosen(path):
        # type: (Any) -> Any
        return (on_windows if isinstance(path, _TEXT) and _OF_WINDOWS.search(path) else on_linux)(path)

    return chosen


def _windows_glob(iglob, pattern, gives_backslashes):
    # type: (Callable[[str], Iterator[str]], Any, bool) -> List[str]
    """Windows keeps a pattern's folder as it is written, and joins all that it finds with backslashes."""
    if not re.search(r"[*?[]", pattern):
        return list(iglob(pattern))
    folder = _FOLDER_BEFORE_A_WILDCARD.match(pattern)
    start = folder.end() + 1 if folder else 0
    rest = re.sub(r"\[[^\]]*\]|[A-Za-z]", _in_any_case, pattern[start:].replace("\\", "/"))
    top = pattern[:start].replace("\\", "/")
    found = [name[len(top.rstrip("/")) :].lstrip("/") for name in _in_order(iglob(top + rest))]
    if not (gives_backslashes or "\\" in pattern):
        return [top + name for name in found]
    return [(folder.group() + "\\" if folder else "") + name.replace("/", "\\") for name in found]


def _in_any_case(match):
    # type: (Any) -> str
    text = match.group()  # type: str
    return text if len(text) > 1 else "[%s%s]" % (text.lower(), text.upper())
