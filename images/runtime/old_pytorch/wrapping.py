"""Puts functions in the place of PyTorch's, so that only old code notices."""

import sys
import types

from .. import MYPY
from .callers import is_old

if MYPY:
    from typing import Any, Callable, Dict, Tuple  # noqa: F401

    Function = Callable[..., Any]

# wrapper -> (what it does for new code, what it does for old code)
_wrapped = {}  # type: Dict[Any, Tuple[Function, Function]]


def behaviours(owner, name):
    # type: (Any, str) -> Tuple[Function, Function]
    """Return what a function now does for new code and for old code. Neither asks who calls it."""
    found = getattr(owner, name)
    if isinstance(owner, type):
        found = getattr(found, "im_func", found)  # Python 2.7 has unbound methods.
    return _wrapped.get(found, (found, found))


def for_old_code(owner, name, old, is_for_old=is_old):
    # type: (Any, str, Function, Callable[[], bool]) -> None
    """Make old code's calls of a function or method go to `old(inner, *args, **kwargs)`.

    `inner` is the function as earlier rows have left it for old code.
    """
    plain, inner = behaviours(owner, name)

    def as_old(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        return old(inner, *args, **kwargs)

    def wrapper(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        if is_for_old():
            return old(inner, *args, **kwargs)
        return plain(*args, **kwargs)

    replace(owner, name, wrapper, as_old)


def on_tensors(name, old):
    # type: (str, Function) -> None
    """Apply for_old_code to the function torch.NAME and the method Tensor.NAME, where they exist."""
    torch = sys.modules["torch"]
    for owner in (torch, torch.Tensor):
        if hasattr(owner, name):
            for_old_code(owner, name, old)


def replace(owner, name, wrapper, as_old=None):
    # type: (Any, str, Function, Any) -> None
    """Put a wrapper in a function's place, under its name, so that pickle and TorchScript take it for that.

    A wrapper that asks is_old itself gives `as_old`, which does not ask, for later rows to build on.
    """
    plain = behaviours(owner, name)[0]
    _disguise(wrapper, owner, name, plain)
    if as_old is not None:
        _wrapped[wrapper] = (plain, as_old)
    if not isinstance(owner, type):
        _show_to_torchscript(wrapper, getattr(owner, name))
    setattr(owner, name, wrapper)
    if name == "__getitem__" and owner is sys.modules["torch"].Tensor:
        from .slots import keep_from_being_sequence

        keep_from_being_sequence(owner)


def replace_property(owner, name, getter=None, setter=None):
    # type: (Any, str, Any, Any) -> None
    """Wrap a property. `getter` and `setter` each take the present function, and return the new one."""
    found = getattr(owner, name)
    get, put = (found.fget, found.fset) if isinstance(found, property) else (found.__get__, found.__set__)
    setattr(owner, name, property(getter(get) if getter else get, setter(put) if setter else put))


def add(owner, name, value):
    # type: (Any, str, Any) -> None
    """Bring back a name that is gone. It is left alone where it still exists."""
    if not hasattr(owner, name):
        if isinstance(value, types.FunctionType) and value.__module__.startswith(__name__.rpartition(".")[0]):
            value = _copy(value)
            _disguise(value, owner, name, None)
        setattr(owner, name, value)


def add_module(name, **contents):
    # type: (str, **Any) -> Any
    """Bring back a module that is gone, or the names that it has lost, and return it."""
    try:
        __import__(name)
    except ImportError:
        parent, _, last = name.rpartition(".")
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = []
        if parent:
            setattr(add_module(parent), last, sys.modules[name])
    for key, value in contents.items():
        add(sys.modules[name], key, value)
    return sys.modules[name]


def renamed(before, now):
    # type: (str, str) -> Function
    """Return an old behaviour that passes a keyword on under its later name."""

    def old(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if before in kwargs:
            kwargs[now] = kwargs.pop(before)
        return inner(*args, **kwargs)

    return old


def storage_of(tensor):
    # type: (Any) -> Any
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()


def is_tuple(result):
    # type: (Any) -> bool
    """Tell whether a function gave several results. On Python 2.7, PyTorch's named ones are not tuples."""
    return isinstance(result, tuple) or type(result).__module__ == "torch.return_types"


def _copy(function):
    # type: (Any) -> Any
    """Copy a function, since one may be added under several names."""
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    vars(copy).update(vars(function))
    return copy


def _disguise(wrapper, owner, name, plain):
    # type: (Any, Any, str, Any) -> None
    wrapper.__name__ = name
    if isinstance(owner, type):
        wrapper.__module__, wrapper.__qualname__ = owner.__module__, "%s.%s" % (owner.__name__, name)
    else:
        wrapper.__module__, wrapper.__qualname__ = owner.__name__, name
    if plain is None:
        return
    wrapper.__doc__ = getattr(plain, "__doc__", None)
    if isinstance(plain, types.FunctionType):
        for key, value in vars(plain).items():
            vars(wrapper).setdefault(key, value)
    wrapper.__wrapped__ = plain


def _show_to_torchscript(wrapper, found):
    # type: (Any, Any) -> None
    """TorchScript knows operators by their identity, and compiles other functions from their source."""
    jit = sys.modules.get("torch.jit._builtins") or sys.modules.get("torch.jit")
    if jit is None or not hasattr(jit, "_find_builtin"):
        return
    operator = jit._find_builtin(found)
    if operator:
        jit._register_builtin(wrapper, operator)
    for table in ("boolean_dispatched", "compiled_weak_fns", "_compiled_weak_fns", "_boolean_dispatched"):
        known = getattr(sys.modules.get("torch._jit_internal"), table, None)
        if known is not None and isinstance(found, types.FunctionType) and found in known:
            known[wrapper] = known[found]
    if isinstance(found, types.FunctionType) and not operator:
        plain = wrapper.__wrapped__
        wrapper.__prepare_scriptable__ = lambda: plain
        # Releases before 2.0 look for this pair instead.
        setattr(wrapper, "__script_if_tracing_wrapper", True)
        setattr(wrapper, "__original_fn", plain)
        _unwrap_for_overloads(sys.modules.get("torch.jit._script") or jit)


def _unwrap_for_overloads(module):
    # type: (Any) -> None
    """TorchScript compiles an overloaded function, such as interpolate, by a way that asks no attribute."""
    find = getattr(module, "_get_overloads", None)
    if find is not None and find.__module__ != __name__:
        module._get_overloads = lambda function: find(getattr(function, "__original_fn", function))
