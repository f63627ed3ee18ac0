"""Keras saves a Lambda as bytecode, which crashes another Python. This turns simple ones back into source."""

from __future__ import absolute_import

import ast
import base64
import marshal
import sys

from .. import MYPY, step

if MYPY:
    from typing import Any, Dict, Iterator, List, Tuple  # noqa: F401

# These numbers are the same from Python 3.4 to 3.9. An in-place operator has a second one.
_BINARY = {19: "**", 20: "*", 22: "%", 23: "+", 24: "-", 26: "//", 27: "/"}
_BINARY.update({67: "**", 57: "*", 59: "%", 55: "+", 56: "-", 28: "//", 29: "/"})
_COMPARISONS = ("<", "<=", "==", "!=", ">", ">=")
_NEGATIVE, _SUBSCRIPT, _POP, _RETURN, _CONSTANT, _TUPLE, _LIST, _ATTRIBUTE = 11, 25, 1, 83, 100, 102, 103, 106
_COMPARE, _IMPORT, _IMPORT_FROM, _GLOBAL, _LOCAL, _STORE, _CALL, _SLICE = (
    107,
    108,
    109,
    116,
    124,
    125,
    131,
    133,
)
_CLOSURE, _CALL_KEYWORDS, _METHOD, _CALL_METHOD = 136, 141, 160, 161
_FIRST_WITH_ARGUMENT = 90
_COUNTS = 5 if sys.version_info < (3, 8) else 6  # The integers with which a code object begins.


def translated(config):
    # type: (Dict[str, Any]) -> Dict[str, Any]
    """Return a layer's settings with each saved function in this Python's bytecode."""
    for key, value in config.items():
        if config.get(key + "_type") == "lambda" and sys.version_info[0] > 2:
            try:
                config[key] = [_text(value[0])] + value[1:] if isinstance(value, list) else _text(value)
            except (EOFError, IndexError, KeyError, SyntaxError, TypeError, ValueError):
                raise step.Unloadable(
                    "The layer %s holds a function in another Python's bytecode, and only one without "
                    "branches or loops can be translated." % config.get("name")
                )
    return config


def _text(text):
    # type: (str) -> str
    if text[0] in "c\xe3":  # Keras before 2.1.2 wrote the bytes as they are.
        return _marshalled(text.encode("raw_unicode_escape")).decode("raw_unicode_escape")
    return base64.b64encode(_marshalled(base64.b64decode(text))).decode("ascii")


def _marshalled(data):
    # type: (bytes) -> bytes
    counts = 5 if data[21] & 0x7F == ord("s") else 6
    if counts != _COUNTS:  # Python 3.8 added a second count.
        data = data[:5] + (data[9:] if counts > _COUNTS else bytes(4) + data[5:])
    code = marshal.loads(data)
    has_words = code.co_code[-1] != _RETURN  # Since 3.6, every instruction has two bytes.
    has_methods = has_words and _METHOD in code.co_code[::2]
    if has_words and counts == _COUNTS and not (has_methods and sys.version_info < (3, 7)):
        return data
    names = {}  # type: Dict[str, Any]
    eval(compile(_source(code, has_words), "<Lambda>", "exec", dont_inherit=True), names)
    return marshal.dumps(names["outer"](*code.co_freevars).__code__)


def _instructions(data, has_words):
    # type: (bytes, bool) -> Iterator[Tuple[int, int]]
    at = 0
    while at < len(data):
        size = 2 if has_words else 3 if data[at] >= _FIRST_WITH_ARGUMENT else 1
        yield data[at], int.from_bytes(data[at + 1 : at + size], "little")
        at += size


def _source(code, has_words):
    # type: (Any, bool) -> str
    """Run the bytecode on a stack of expressions. An unknown instruction raises KeyError."""
    stack, lines = [], []  # type: Tuple[List[str], List[str]]
    loaded = {_GLOBAL: code.co_names, _LOCAL: code.co_varnames, _CLOSURE: code.co_cellvars + code.co_freevars}

    def take(count):
        # type: (int) -> List[str]
        return [stack.pop() for _ in range(count)][::-1]

    for op, n in _instructions(code.co_code, has_words):
        if op in _BINARY or op == _COMPARE:
            stack.append("(%s)" % (" %s " % (_BINARY.get(op) or _COMPARISONS[n])).join(take(2)))
        elif op == _NEGATIVE:
            stack.append("(-%s)" % stack.pop())
        elif op == _SUBSCRIPT:
            stack.append("%s[%s]" % tuple(take(2)))
        elif op == _CONSTANT:
            stack.append("(%r)" % (code.co_consts[n],))
        elif op in (_ATTRIBUTE, _METHOD, _IMPORT_FROM):
            stack.append("%s.%s" % (stack[-1] if op == _IMPORT_FROM else stack.pop(), code.co_names[n]))
        elif op in (_TUPLE, _LIST, _SLICE):
            form = {_TUPLE: "(%s)", _LIST: "[%s]", _SLICE: "slice(%s)"}[op]
            stack.append(form % "".join(item + ", " for item in take(n)))
        elif op in (_CALL, _CALL_METHOD) or (op == _CALL_KEYWORDS and has_words):
            if op == _CALL_KEYWORDS:
                keys = [repr(key) for key in ast.literal_eval(stack.pop())]
                values, count = take(len(keys)), n - len(keys)
            else:  # Before 3.6, the upper byte counts pairs of a name and a value.
                pairs = take(2 * (n >> 8))
                keys, values, count = pairs[::2], pairs[1::2], n & 0xFF
            arguments = take(count) + ["**{%s}" % ", ".join(map(": ".join, zip(keys, values)))]
            stack.append("%s(%s)" % (stack.pop(), ", ".join(arguments)))
        elif op == _IMPORT:
            stack.append("__import__(%r, fromlist=%s)" % (code.co_names[n], take(2)[1]))
        elif op in (_STORE, _POP, _RETURN):
            start = code.co_varnames[n] + " = " if op == _STORE else "return " * (op == _RETURN)
            lines.append(start + stack.pop())
        else:
            stack.append(loaded[op][n])
    return "def outer(%s):\n def function(%s):\n  %s\n return function" % (
        ", ".join(code.co_freevars),
        ", ".join(code.co_varnames[: code.co_argcount]),
        "\n  ".join(lines),
    )
