"""Compiles code that has `async` as a name, as in cuda(async=True). It is a keyword from Python 3.7.

Only code that Python has refused is touched, and no file is changed. This runs at each start of Python,
so it imports the rest only when it meets such code.
"""

import sys

from .. import MYPY

if MYPY:
    from typing import Any  # noqa: F401

# It is as long as the keyword, so that tracebacks point to the right columns.
_STAND_IN = "a5ynC"
_ONLY_TREE = 0x400  # ast.PyCF_ONLY_AST
_FUTURES = 0x1FE0000 if sys.version_info >= (3, 8) else 0x1FE000  # the flags of `from __future__`
_compile = compile


def install():
    # type: () -> None
    builtins = sys.modules.get("builtins")  # type: Any
    if sys.version_info < (3, 7) or builtins.compile is not _compile:
        return
    # Imports, runpy and IPython all compile through this.
    _tolerant.__name__ = _tolerant.__qualname__ = "compile"
    _tolerant.__module__, _tolerant.__doc__ = "builtins", _compile.__doc__
    builtins.compile = _tolerant
    report = sys.excepthook
    sys.excepthook = lambda kind, error, traceback: _run_script(report, error, traceback)


def _tolerant(source, filename, mode, flags=0, dont_inherit=False, *args, **kwargs):
    # type: (Any, Any, str, int, bool, *Any, **Any) -> Any
    if not dont_inherit:
        flags |= sys._getframe(1).f_code.co_flags & _FUTURES
    try:
        return _compile(source, filename, mode, flags, True, *args, **kwargs)
    except SyntaxError as error:
        renamed = _renamed(source)
        if renamed is None:
            raise error.with_traceback(None)
    tree = _tree(renamed, filename, mode, flags)
    return tree if flags & _ONLY_TREE else _compile(tree, filename, mode, flags, True, *args, **kwargs)


def _renamed(source):
    # type: (Any) -> Any
    """Return the source with a stand-in wherever `async` is a name, or None if it never is."""
    if not (
        "async" in source if isinstance(source, str) else isinstance(source, bytes) and b"async" in source
    ):
        return None
    import io
    import tokenize
    from importlib.util import decode_source

    try:
        lines = io.StringIO(source if isinstance(source, str) else decode_source(source), None).readlines()
        tokens = list(tokenize.generate_tokens(iter(lines).__next__))
    except (SyntaxError, ValueError, tokenize.TokenError):
        return None
    pairs = zip(tokens, tokens[1:])
    places = [
        one.start
        for one, after in pairs
        if one.string == "async" and after.string not in ("def", "for", "with")
    ]
    for number, column in places:
        line = lines[number - 1]
        lines[number - 1] = line[:column] + _STAND_IN + line[column + len(_STAND_IN) :]
    return "".join(lines) if places else None


def _tree(renamed, filename, mode, flags):
    # type: (str, Any, str, int) -> Any
    """Parse the code and put the name back, since only the parser knows keywords."""
    import ast

    tree = _compile(renamed, filename, mode, flags | _ONLY_TREE, True)
    for node in ast.walk(tree):
        for field, value in ast.iter_fields(node):
            if isinstance(value, str) and _STAND_IN in value.split("."):
                setattr(node, field, value.replace(_STAND_IN, "async"))
            elif field == "names":
                value[:] = ["async" if each == _STAND_IN else each for each in value]
    return tree


def _run_script(report, error, traceback):
    # type: (Any, Any, Any) -> None
    """Run the main script after all. Python compiles that by itself, and reports its failure to this."""
    names = vars(sys.modules["__main__"])
    if isinstance(error, SyntaxError) and traceback is None and error.filename == names.get("__file__", ""):
        try:
            with open(names["__file__"], "rb") as stream:
                source = stream.read()
        except OSError:
            source = b""
        if _renamed(source) is not None:
            sys.exit(_run(source, names))
    report(type(error), error, traceback)


def _run(source, names):
    # type: (bytes, Any) -> int
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    try:
        eval(_tolerant(source, names["__file__"], "exec", 0, True), names)
    except SystemExit:
        raise
    except BaseException as error:
        traceback = error.__traceback__  # type: Any
        while traceback and traceback.tb_frame.f_globals is globals():
            traceback = traceback.tb_next
        # With no traceback, the hook would take it for the first failure and run the script again.
        report = sys.excepthook if traceback else sys.__excepthook__
        report(type(error), error.with_traceback(traceback), traceback)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0
