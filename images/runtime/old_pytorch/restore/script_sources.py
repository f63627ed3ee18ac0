"""Remembers the Python module that TorchScript compiled, and copies it with the compiled one's state."""

from __future__ import absolute_import

import copy
from contextlib import contextmanager

import torch
import torch.jit._recursive

from ... import MYPY
from ..wrapping import for_old_code

if MYPY:
    from typing import Any, Dict, Iterator, List, Optional, Tuple  # noqa: F401

    # a compiled module, the dictionary of its copy that holds an attribute, and that one's name and value
    Slot = Tuple[Any, Dict[str, Any], str, Any]

_HOLDERS = ("_parameters", "_buffers", "_modules")
# A source belongs to a compiled type, since deepcopy and DataParallel make new modules of the same type.
_sources = {}  # type: Dict[str, List[Tuple[Any, Source]]]


class Source(object):
    """A module without the attributes that were compiled, so that it keeps no weights alive."""

    def __init__(self, module, attributes):
        # type: (Any, List[str]) -> None
        self._class, self._attributes = type(module), attributes
        # PyTorch compiles a traced module from a bare one, which after 1.4 has a class of its own.
        self.is_trace = self._class is torch.nn.Module or self._class.__module__ == "torch.jit._trace"
        self._members = {name: value for name, value in vars(module).items() if name not in attributes}
        for holder in _HOLDERS:
            self._members[holder] = type(vars(module)[holder]).fromkeys(vars(module)[holder])
        # A subclass of ScriptModule has its methods taken off it.
        stubs = self._class._methods if isinstance(module, torch.jit.ScriptModule) else {}
        self._methods = {name: stub.original_method for name, stub in stubs.items() if stub.original_method}
        self._defined = set(stubs) - set(self._methods)

    def has(self, method):
        # type: (str) -> bool
        """Tell whether a compiled method came from Python. One that define() took as a string did not."""
        owner = next((kind for kind in self._class.__mro__ if method in vars(kind)), torch.nn.Module)
        return method in self._methods or owner not in torch.jit.ScriptModule.__mro__

    def _copy(self, compiled, slots):
        # type: (Any, List[Slot]) -> Any
        module = object.__new__(self._class)
        members = vars(module)
        members.update(self._members, **{holder: copy.copy(self._members[holder]) for holder in _HOLDERS})
        members.update((name, method.__get__(module)) for name, method in self._methods.items())
        members.update((name, getattr(compiled, name)) for name in self._defined)
        for name in self._attributes:
            holder = next((members[one] for one in _HOLDERS if name in members[one]), members)
            holder[name] = compiled._c.getattr(name)
            slots.append((compiled._c, holder, name, holder[name]))
        for name, child in compiled._modules.items():
            # A subclass of ScriptModule is called as it is, and finds its own source.
            source = of(child) if isinstance(child, torch.jit.RecursiveScriptModule) else None
            members["_modules"][name] = (
                source._copy(child, slots) if source and not source.is_trace else child
            )
        return module

    @contextmanager
    def acting_for(self, compiled):
        # type: (Any) -> Iterator[Any]
        """Give a Python module with the compiled one's state, and pass back what is assigned to it."""
        slots = []  # type: List[Slot]
        yield self._copy(compiled, slots)
        for owner, holder, name, before in slots:
            # TorchScript hands out copies of its lists and dictionaries.
            if holder[name] is not before or isinstance(before, (list, dict)):
                owner.setattr(name, holder[name])


def of(compiled):
    # type: (Any) -> Optional[Source]
    kind = compiled._c._type()
    # A loaded module may have the name of another.
    return next((source for known, source in _sources.get(str(kind), ()) if known == kind), None)


def record():
    # type: () -> None
    def create(inner, module, concrete_type, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        compiled = inner(module, concrete_type, *args, **kwargs)
        if of(compiled) is None:
            kind, source = compiled._c._type(), Source(module, list(concrete_type.get_attributes()))
            _sources.setdefault(str(kind), []).append((kind, source))
        for name in compiled._c._method_names():
            if isinstance(vars(compiled).get(name), torch._C.ScriptMethod):
                del vars(compiled)[name]  # Each use must go through __getattr__.
        return compiled

    for_old_code(torch.jit._recursive, "create_script_module_impl", create, lambda: True)
