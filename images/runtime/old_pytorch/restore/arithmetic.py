"""Arithmetic on integer tensors, from before they were promoted to floats."""

from __future__ import absolute_import, division

import numbers

import torch

from ... import MYPY
from ..wrapping import for_old_code, on_tensors
from .float_shortcut import on_functions, on_operators

if MYPY:
    from typing import Any, Dict, Tuple  # noqa: F401

    from ..table import Release  # noqa: F401

Tensor = torch.Tensor
_DIVISIONS = "__div__ __truediv__ __idiv__ __itruediv__"
_div, _rounded = torch.div, hasattr(torch, "divide") and hasattr(torch, "tensor_split")
_floor_divide = getattr(torch, "floor_divide", None)  # type: Any


def is_integer(value):
    # type: (Any) -> bool
    if isinstance(value, Tensor):
        return not value.dtype.is_floating_point and not getattr(value.dtype, "is_complex", False)
    return isinstance(value, numbers.Integral)


def _is_integer_tensor(value):
    # type: (Any) -> bool
    return isinstance(value, Tensor) and is_integer(value)


def _cast(value, dtype):
    # type: (Any, Any) -> Any
    """Convert a number or a tensor of no dimensions to an integer type, as C does."""
    if isinstance(value, Tensor):
        return value if value.dim() else value.to(dtype)
    if not isinstance(value, numbers.Real):
        return value
    if dtype is getattr(torch, "bool", None):
        return bool(value)
    limits = torch.iinfo(dtype)
    return (int(value) - limits.min) % (1 << limits.bits) + limits.min  # type: ignore[call-overload]


def _operands(args, kwargs, second="other"):
    # type: (Tuple[Any, ...], Dict[str, Any], str) -> Tuple[Any, ...]
    """Move the operands that were given by name into their places."""
    for place, name in enumerate(("input", second)):
        if len(args) == place and name in kwargs:
            args += (kwargs.pop(name),)
    return args


def _unpromoted(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    args = _operands(args, kwargs)
    tensors = [each for each in args if isinstance(each, Tensor)]
    # The tensors with dimensions set the type, and numbers never did.
    types = {each.dtype for each in [each for each in tensors if each.dim()] or tensors}
    dtype = types.pop() if len(types) == 1 else None
    if dtype is None or dtype.is_floating_point or getattr(dtype, "is_complex", False):
        return inner(*args, **kwargs)
    if "rounding_mode" in kwargs:  # Such a call was written for a release that promotes.
        return inner(*args, **kwargs)
    if "alpha" in kwargs:
        kwargs["alpha"] = _cast(kwargs["alpha"], dtype)
    return inner(*[_cast(each, dtype) for each in args], **kwargs)


def no_type_promotion(written_for):
    # type: (Release) -> None
    on_operators("__add__ __radd__ __iadd__ __sub__ __rsub__ __isub__ __mul__ __rmul__ __imul__", _unpromoted)
    on_operators(_DIVISIONS + " __floordiv__ __ifloordiv__ __pow__", _unpromoted)
    on_functions("add add_ sub sub_ mul mul_ div div_ pow pow_", _unpromoted)


def _truncated_quotient(dividend, divisor, **kwargs):
    # type: (Any, Any, **Any) -> Any
    if _rounded:
        return _div(dividend, divisor, rounding_mode="trunc", **kwargs)
    # Until 1.8, this name truncated.
    return _floor_divide(torch.as_tensor(dividend), divisor, **kwargs)


def _divide(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    args = _operands(args, kwargs)
    if len(args) == 2 and all(map(is_integer, args)) and "rounding_mode" not in kwargs:
        return _truncated_quotient(*args, **kwargs)
    return inner(*args, **kwargs)


def _divide_in_place(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    args = _operands(args, kwargs)
    if len(args) == 2 and all(map(is_integer, args)) and not kwargs:
        return args[0].copy_(_truncated_quotient(*args))
    return inner(*args, **kwargs)


def _add_quotient(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    if len(args) not in (3, 4) or not all(map(_is_integer_tensor, (args[0], args[-2], args[-1]))):
        return inner(*args, **kwargs)
    value = args[1] if len(args) == 4 else kwargs.pop("value", 1)
    return torch.add(args[0], _truncated_quotient(args[-2] * _cast(value, args[0].dtype), args[-1]), **kwargs)


def _add_quotient_in_place(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    if is_integer(self):
        return self.copy_(_add_quotient(torch.addcdiv, self, *args, **kwargs))
    return inner(self, *args, **kwargs)


def integer_division(written_for):
    # type: (Release) -> None
    def promoted(divide):
        # type: (Any) -> Any
        # The operands are cast first, whichever of the two rows was put in place first.
        if written_for < (1, 3):
            return lambda inner, *args, **kwargs: _unpromoted(
                lambda *args, **kwargs: divide(inner, *args, **kwargs), *args, **kwargs
            )
        return divide

    on_operators("__div__ __truediv__", promoted(_divide))
    on_operators("__idiv__ __itruediv__", promoted(_divide_in_place))
    on_functions("div", promoted(_divide))
    on_functions("div_", promoted(_divide_in_place))
    on_functions("addcdiv", _add_quotient)
    on_functions("addcdiv_", _add_quotient_in_place)


def _number_over_tensor(inner, self, other):
    # type: (Any, Any, Any) -> Any
    if is_integer(self) and isinstance(other, numbers.Real):
        return (self.double().reciprocal() * other).to(self.dtype)
    return inner(self, other)


def number_over_integers(written_for):
    # type: (Release) -> None
    on_operators("__rdiv__ __rtruediv__ __rfloordiv__", _number_over_tensor)


def truncating_floor_division(written_for):
    # type: (Release) -> None
    def quotient(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        return _truncated_quotient(*_operands(args, kwargs), **kwargs)

    def operator(inner, self, other):
        # type: (Any, Any, Any) -> Any
        if not isinstance(other, (Tensor, numbers.Real)):
            return inner(self, other)
        if written_for < (1, 3):
            return _unpromoted(_truncated_quotient, self, other)
        return _truncated_quotient(self, other)

    def in_place(inner, self, other):
        # type: (Any, Any, Any) -> Any
        return self.div_(other, rounding_mode="trunc")

    def reflected(inner, self, other):
        # type: (Any, Any, Any) -> Any
        if written_for < (1, 7):
            result = _number_over_tensor(lambda self, other: other / self, self, other)
            return result if is_integer(result) else result.trunc()
        return _truncated_quotient(other, self)

    for_old_code(Tensor, "__floordiv__", operator)
    for_old_code(Tensor, "__rfloordiv__", reflected)
    # Until 1.5, //= made a new tensor.
    for_old_code(Tensor, "__ifloordiv__", operator if written_for < (1, 5) else in_place)
    on_tensors("floor_divide", quotient)
    on_tensors("floor_divide_", in_place)


def _power(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    args = _operands(args, kwargs, "exponent")
    if len(args) == 2 and _is_integer_tensor(args[1]) and isinstance(args[0], numbers.Real):
        return inner(_cast(args[0], args[1].dtype), args[1], **kwargs)
    result = inner(*args, **kwargs)
    if _is_integer_tensor(args[0]) and isinstance(args[1], numbers.Real) and not is_integer(result):
        return inner(args[0].double(), args[1]).to(args[0].dtype)
    return result


def integer_powers(written_for):
    # type: (Release) -> None
    on_operators("__pow__", _power)
    on_operators("__rpow__", _numbers_cast)
    on_functions("pow", _power)


def _numbers_cast(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    """Give the numbers beside an integer tensor its type."""
    args = _operands(args, kwargs)
    if not args or not _is_integer_tensor(args[0]):
        return inner(*args, **kwargs)

    def cast(value):
        # type: (Any) -> Any
        is_fraction = isinstance(value, numbers.Real) and not is_integer(value)
        # The old releases rejected an infinite number, so such a call was written for a later one.
        return _cast(value, args[0].dtype) if is_fraction and abs(value) < float("inf") else value

    return inner(*map(cast, args), **{name: cast(value) for name, value in kwargs.items()})


def integer_remainders(written_for):
    # type: (Release) -> None
    on_operators("__mod__ __imod__", _numbers_cast)
    on_functions("remainder remainder_ fmod fmod_", _numbers_cast)


def integer_comparisons(written_for):
    # type: (Release) -> None
    on_operators("__eq__ __ne__ __lt__ __le__ __gt__ __ge__", _numbers_cast)
    on_functions("eq eq_ ne ne_ lt lt_ le le_ gt gt_ ge ge_", _numbers_cast)


def integer_clamp(written_for):
    # type: (Release) -> None
    def clamp(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        args = _operands(args, kwargs)
        if _is_integer_tensor(args[0]):
            dtype = args[0].dtype
            args = tuple(_cast(each, dtype) if isinstance(each, Tensor) else each for each in args)
            for name in ("min", "max"):
                if isinstance(kwargs.get(name), Tensor):
                    kwargs[name] = _cast(kwargs[name], dtype)
        return _numbers_cast(inner, *args, **kwargs)

    on_functions("clamp clamp_ clamp_min clamp_min_ clamp_max clamp_max_", clamp)


def crossed_clamp(written_for):
    # type: (Release) -> None
    def clamp(inner, input, min=None, max=None, **kwargs):
        # type: (Any, Any, Any, Any, **Any) -> Any
        if not (isinstance(min, numbers.Real) and isinstance(max, numbers.Real) and max < min):
            return inner(input, min, max, **kwargs)
        below = input < min
        return inner(input, min, max, **kwargs).masked_fill_(below, min)

    on_tensors("clamp", clamp)
    on_tensors("clamp_", clamp)


def numpy_integers_promote(written_for):
    # type: (Release) -> None
    def old(inner, self, other):
        # type: (Any, Any, Any) -> Any
        # On Python 2.7, NumPy's integers are Python's too.
        is_numpys = type(other).__module__ == "numpy" and is_integer(other) and not isinstance(other, int)
        return inner(self, float(other) if is_numpys else other)

    on_operators("__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __div__ __truediv__", old)
