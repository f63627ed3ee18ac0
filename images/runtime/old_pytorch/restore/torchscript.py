"""TorchScript, whose compiled code would pass by every hook.

What it compiles stays compiled, for saving and tracing. But if that may compute otherwise than it did,
a call runs its Python source.
"""

from __future__ import absolute_import

import re
import sys
import threading
import types

import torch

from ... import MYPY, notices
from .. import table
from ..callers import is_old
from ..refusal import refuse
from ..wrapping import for_old_code, replace
from . import script_sources
from .layer_calls import is_tracing, running

if MYPY:
    from typing import Any, Dict, List, Set, Tuple  # noqa: F401

    from ..table import Release  # noqa: F401

# Until then even `+` depended on the types of tensors, which a graph does not show.
_ARITHMETIC_SETTLED = (1, 6)
_STAYS_COMPILED = (
    "TorchScript that is saved, loaded, frozen or traced computes as PyTorch %d.%d does, "
    "and not as %d.%d. Compare its results with the model's."
)


class _Thread(threading.local):
    depth = 0  # How many calls are running the source of compiled code.


_thread = _Thread()
_installed = []  # type: List[_Scripts]


def _operators(compiled):
    # type: (Any) -> Set[str]
    graph = compiled.graph.copy()
    torch._C._jit_pass_inline(graph)
    return {name.strip("_") for name in re.findall(r"(?:aten|prim)::(\w+)", str(graph))}


def _refuse_string(*args, **kwargs):
    # type: (*Any, **Any) -> None
    refuse(
        "torchscript",
        "code that is given as a string has no Python source to run. "
        "Make it a function under torch.jit.script, or use --mode pytorch-cpu.",
    )


def _run(source, schema, args, kwargs):
    # type: (Any, Any, Any, Any) -> Any
    """Call Python code as TorchScript would, which turns an integer into the float that a type asks for."""
    names = [one.name for one in schema.arguments if one.name != "self"]
    floats = {one.name for one in schema.arguments if str(one.type) in ("float", "Optional[float]")}

    def converted(name, value):
        # type: (str, Any) -> Any
        return float(value) if name in floats and isinstance(value, int) else value

    args = [converted(*pair) for pair in zip(names, args)] + list(args[len(names) :])
    _thread.depth += 1
    try:
        return source(*args, **{name: converted(name, value) for name, value in kwargs.items()})
    finally:
        _thread.depth -= 1


class _Method(object):
    """Stands for a compiled method, and has its graph and its code."""

    def __init__(self, scripts, module, compiled, source):
        # type: (_Scripts, Any, Any, script_sources.Source) -> None
        self._scripts, self._module, self._compiled, self._source = scripts, module, compiled, source

    def __getattr__(self, name):
        # type: (str) -> Any
        return getattr(self._compiled, name)

    def __call__(self, *args, **kwargs):
        # type: (*Any, **Any) -> Any
        if not self._source.has(self._compiled.name):
            _refuse_string()
        if self._scripts.must_trace_compiled(self._compiled):
            return self._compiled(*args, **kwargs)
        with self._source.acting_for(self._module) as copy:
            return _run(getattr(copy, self._compiled.name), self._compiled.schema, args, kwargs)


class _Scripts(object):
    def __init__(self, written_for):
        # type: (Release) -> None
        self._written_for = written_for
        lost = table.lost(written_for, running())
        self._changed = {name for row in lost for name in table.OPERATORS.get(row.name, "").split()}
        self._verdicts = {}  # type: Dict[Tuple[Any, str], bool]

    def _may_differ(self, compiled):
        # type: (Any) -> bool
        return self._written_for < _ARITHMETIC_SETTLED or bool(self._changed & _operators(compiled))

    def _announce(self):
        # type: () -> None
        notices.announce([_STAYS_COMPILED % (running() + self._written_for)])

    def must_trace_compiled(self, compiled):
        # type: (Any) -> bool
        """A trace of the source would keep only the branches that its example takes."""
        if not (is_tracing() and _operators(compiled) & {"If", "Loop"}):
            return False
        self._announce()
        return True

    def serve_functions(self):
        # type: () -> None
        kind = torch._C.ScriptFunction
        plain = kind.__call__

        def script(inner, obj, *args, **kwargs):
            # type: (Any, Any, *Any, **Any) -> Any
            if isinstance(obj, type):  # PyTorch looks up a class's names in its caller's frame.
                kwargs.setdefault("_frames_up", 2)
            if not isinstance(obj, types.FunctionType):
                return inner(obj, *args, **kwargs)
            try:
                compiled = inner(obj, *args, **kwargs)
            except Exception:  # Later releases reject some of the old language.
                return obj
            if isinstance(compiled, kind) and self._may_differ(compiled):
                compiled._source = obj
            return compiled

        def call(compiled, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            if not hasattr(compiled, "_source") or self.must_trace_compiled(compiled):
                return plain(compiled, *args, **kwargs)
            return _run(compiled._source, compiled.schema, args, kwargs)

        for_old_code(torch.jit, "script", script)
        kind.__call__ = call
        self._announce_saving(kind, lambda compiled: hasattr(compiled, "_source"))

    def serve_strings(self):
        # type: () -> None
        def marking(plain):
            # type: (Any) -> Any
            def find(*args, **kwargs):
                # type: (*Any, **Any) -> Any
                found = plain(*args, **kwargs)
                for one in found if isinstance(found, list) else [found]:
                    if isinstance(one, torch._C.ScriptFunction) and is_old() and self._may_differ(one):
                        one._source = _refuse_string
                return found

            return find

        # for_old_code needs a hash, which the methods of this class lack.
        kind = torch.jit.CompilationUnit
        for name in {"__getattr__", "find_function", "get_functions"} & set(vars(kind)):
            setattr(kind, name, marking(getattr(kind, name)))

    def serve_modules(self):
        # type: () -> None
        kind = torch.jit.RecursiveScriptModule
        plain = kind.__getattr__

        def find(module, name):
            # type: (Any, str) -> Any
            found = plain(module, name)
            if not isinstance(found, torch._C.ScriptMethod):
                return found
            source = script_sources.of(module)
            if source and source.is_trace:
                return found
            if source is None:
                if self._may_differ(found):
                    self._announce()
                return found
            if (source, name) not in self._verdicts:
                self._verdicts[source, name] = self._may_differ(found)
            if not self._verdicts[source, name]:
                return found
            vars(module).pop(name, None)  # PyTorch has just cached the compiled method.
            return _Method(self, module, found, source)

        script_sources.record()
        kind.__getattr__ = find
        self._announce_saving(
            kind,
            lambda module: any(type(getattr(module, name)) is _Method for name in module._c._method_names()),
        )

    def _announce_saving(self, kind, runs_as_python):
        # type: (Any, Any) -> None
        def announcing(plain):
            # type: (Any) -> Any
            def save(compiled, *args, **kwargs):
                # type: (Any, *Any, **Any) -> Any
                if runs_as_python(compiled):
                    self._announce()
                return plain(compiled, *args, **kwargs)

            return save

        kind.save, kind.save_to_buffer = announcing(kind.save), announcing(kind.save_to_buffer)


def _is_scripting():
    # type: () -> bool
    """Models give other results when they are compiled. PyTorch's own layers only take other ways to them."""
    return _thread.depth > 0 and not sys._getframe(1).f_globals.get("__name__", "").startswith("torch.")


def _restore(written_for):
    # type: (Release) -> None
    if not _installed:
        _installed.append(_Scripts(written_for))
        _installed[0].serve_functions()
        _installed[0].serve_strings()
        _installed[0].serve_modules()
        replace(torch.jit, "is_scripting", _is_scripting)


scripted_losses = scripted_division = scripted_floor_division = _restore
