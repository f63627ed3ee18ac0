"""The kernels that call Python. TensorFlow 2 keeps its own in the Python package, which is not here."""

import ctypes
import itertools
import traceback
import weakref

from tensorflow.python.eager import context
from tensorflow.python.framework import dtypes, errors, ops
from tensorflow.python.ops import script_ops
from tensorflow.python.util.compat import as_bytes, as_str

from .. import MYPY
from . import fallback, tensors
from .library import api, call, callbacks, keep_forever, libc

if MYPY:
    from typing import Any, Callable, List, MutableMapping  # noqa: F401

    Function = Callable[[List[Any]], List[Any]]

OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_CODES = (
    ((ValueError, TypeError), errors.INVALID_ARGUMENT),
    (StopIteration, errors.OUT_OF_RANGE),
    (MemoryError, errors.RESOURCE_EXHAUSTED),
    (NotImplementedError, errors.UNIMPLEMENTED),
)
_own = weakref.WeakValueDictionary()  # type: MutableMapping[str, Function]
_numbers = itertools.count()


def token_of(function):
    # type: (Function) -> bytes
    """Return the token by which a PyFunc calls a function of the bridge's own. The caller keeps it alive."""
    token = "bridge_%d" % next(_numbers)
    _own[token] = function
    return token.encode()


def register():
    # type: () -> None
    exiting = api.NewStatus()
    api.SetStatus(exiting, errors.FAILED_PRECONDITION, b"Python is exiting.")
    create = keep_forever(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(_create))
    compute = keep_forever(ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(_compute))
    callbacks.set_python_kernel(compute, api.OpKernelContext_Failure, ctypes.c_void_p(exiting))
    for name in map(as_bytes, OPS):
        builder = api.NewKernelBuilder(name, b"CPU", create, callbacks.run_python_kernel, libc.free)
        call(api.RegisterKernelBuilder, name, builder)


def _create(construction):
    # type: (int) -> Any
    """Return the kernel's state, which is a copy of its token."""
    token = ctypes.create_string_buffer(256)
    call(api.OpKernelConstruction_GetAttrString, construction, b"token", token, len(token) - 1)
    return libc.strdup(token)


def _compute(token_bytes, kernel):
    # type: (bytes, int) -> None
    token = as_str(token_bytes)
    try:
        inputs = [_input(kernel, index) for index in range(api.NumInputs(kernel))]
        own = _own.get(token)
        if own:
            outputs = own(inputs)
        else:
            try:
                outputs = _call_users_function(token, inputs)
            except BaseException as error:
                code = next((code for kinds, code in _CODES if isinstance(error, kinds)), errors.UNKNOWN)
                _fail(kernel, code, "%s: %s\n%s" % (type(error).__name__, error, traceback.format_exc()))
                return
        _set_outputs(kernel, token, outputs)
    except errors.OpError as error:
        _fail(kernel, error.error_code, error.message)
    except BaseException:  # ctypes would only print it, and the step would go on.
        _fail(kernel, errors.UNKNOWN, traceback.format_exc())


def _input(kernel, index):
    # type: (int, int) -> Any
    tensor = ctypes.c_void_p()
    call(api.GetInput, kernel, index, ctypes.byref(tensor))
    return tensors.to_array(tensor.value or 0)


def _call_users_function(token, inputs):
    # type: (str, List[Any]) -> List[Any]
    registry = script_ops._py_funcs
    if isinstance(registry._funcs.get(token), script_ops.EagerFunc):
        fallback.announce("EagerPyFunc (tf.py_function)")
        with context.eager_mode():
            result = registry(token, None, [ops.convert_to_tensor(value) for value in inputs])
            results = result if isinstance(result, list) else [] if result is None else [result]
            return [tensor.numpy() for tensor in results]
    result = registry(token, None, inputs)
    if isinstance(result, list):
        return result
    return [] if result.shape == () and result[()] is None else [result]


def _set_outputs(kernel, token, outputs):
    # type: (int, str, List[Any]) -> None
    count = api.NumOutputs(kernel)
    if len(outputs) != count:
        message = "%s returns %d values, but expects to see %d values." % (token, len(outputs), count)
        raise errors.InvalidArgumentError(None, None, message)
    for index, output in enumerate(outputs):
        tensor = tensors.from_array(output)
        try:
            kinds = api.TensorType(tensor), api.ExpectedOutputDataType(kernel, index)
            if kinds[0] != kinds[1]:
                given, wanted = map(_type_name, kinds)
                message = "%d-th value returned by %s is %s, but expects %s" % (index, token, given, wanted)
                raise errors.InvalidArgumentError(None, None, message)
            call(api.SetOutput, kernel, index, tensor)
        finally:
            api.DeleteTensor(tensor)


def _type_name(kind):
    # type: (int) -> str
    name = str(dtypes.as_dtype(kind).name)
    return {"float16": "half", "float32": "float", "float64": "double"}.get(name, name)


def _fail(kernel, code, message):
    # type: (int, int, str) -> None
    status = api.NewStatus()
    api.SetStatus(status, code, as_bytes(message))
    api.OpKernelContext_Failure(kernel, status)
    api.DeleteStatus(status)
