"""Builds an op that only a GPU can run from ops that the CPU has, in graphs and in eager execution.

TensorFlow's generated function for each such op is wrapped. The result has the op's name, and TensorFlow
derives its gradients from its parts. An op that a device computes wrongly is replaced there in the same way.
"""

from __future__ import absolute_import

import functools
import re
import sys

from tensorflow.python.framework import op_def_registry, ops, random_seed
from tensorflow.python.ops import array_ops, math_ops

from .. import MYPY, journal
from . import no_gpu, tensorflow_convolutions, tensorflow_cudnn, tensorflow_depthwise, tensorflow_fused

if MYPY:
    from typing import Any, Callable, Dict, List, Optional  # noqa: F401

    Arguments = Dict[str, Any]

_RULES = {op: module for module in (tensorflow_convolutions, tensorflow_cudnn) for op in module.OPS}  # type: Dict[str, Any]
_GENERATED = (
    "tensorflow.python.ops.gen_nn_ops",
    "tensorflow.python.ops.gen_array_ops",
    "tensorflow.python.ops.gen_cudnn_rnn_ops",
    "tensorflow.contrib.cudnn_rnn.ops.gen_cudnn_rnn_ops",
)
_NCCL = ("tensorflow.python.ops.nccl_ops", "tensorflow.contrib.nccl.python.ops.nccl_ops")
# TensorFlow 2's LSTM and GRU also build a cuDNN version, which only a GPU takes.
_CHOOSES_ITSELF = re.compile(r"keras\..*\.(recurrent_v2|lstm|gru|rnn)$")

FUNCTIONS = {}  # type: Dict[str, Any]  # the wrapped function of each op


def install(on_cpu):
    # type: (Callable[[], bool]) -> None
    """Wrap the functions that have been imported since the last call."""
    known = {op.lower(): op for op in tuple(_RULES) + tensorflow_fused.OPS if op not in FUNCTIONS}
    pairs = []
    for module in filter(None, map(sys.modules.get, _GENERATED)):
        for name, function in vars(module).items():
            op = known.get(name.replace("_", "").lower())
            if op:
                pairs.append((function, _wrap(op, function, module, on_cpu)))
                if name != op:  # That one is tf.raw_ops's.
                    FUNCTIONS[op] = pairs[-1][1]
    no_gpu.replace("tensorflow", pairs)
    for module in filter(None, map(sys.modules.get, _NCCL)):
        _serve_all_sum(module, on_cpu)


def rule(op, arguments, is_on_cpu):
    # type: (str, Arguments, bool) -> Any
    """Return the function that computes an op which the device cannot run as it is, or else None."""
    if op in tensorflow_fused.OPS:
        return tensorflow_fused.compute
    return (_RULES[op] if is_on_cpu else tensorflow_depthwise).rule(op, arguments)


def definition(op):
    # type: (str) -> Any
    registry = op_def_registry  # type: Any
    return registry.get(op) if hasattr(registry, "get") else registry.get_registered_ops()[op]


def _wrap(op, original, module, on_cpu):
    # type: (str, Any, Any, Callable[[], bool]) -> Any
    plain = getattr(original, "__wrapped__", original)
    names = plain.__code__.co_varnames[: plain.__code__.co_argcount]
    defaults = dict(zip(names[::-1], plain.__defaults__[::-1]))
    has_choice = op in tensorflow_cudnn.OPS

    @functools.wraps(original)
    def function(*positional, **options):
        # type: (*Any, **Any) -> Any
        arguments = dict(defaults, **options)
        arguments.update(zip(names, positional))
        # TensorFlow reports a wrong call.
        compute = len(arguments) == len(names) and rule(op, arguments, on_cpu())
        if not compute or (
            has_choice and _CHOOSES_ITSELF.search(sys._getframe(1).f_globals.get("__name__", ""))
        ):
            return original(*positional, **options)
        outputs = _build(op, arguments, functools.partial(compute, op, FUNCTIONS[op]))
        if op in tensorflow_fused.OPS:
            tensorflow_fused.record()
        elif on_cpu():
            no_gpu.announce("tensorflow-op-on-cpu", op)
        else:
            journal.repair("tensorflow-depthwise-gradient")
        if op == "MaxPoolWithArgmax":
            no_gpu.announce("tensorflow-argmax-places")
        return getattr(module, "_%sOutput" % op)(*outputs) if len(outputs) > 1 else outputs[0]

    vars(function)["parameters"] = names
    return function


def _build(op, arguments, compute):
    # type: (str, Arguments, Callable[[Arguments], List[Any]]) -> List[Any]
    """Return the op's outputs, of which each is a tensor or a list of tensors."""
    inputs = definition(op).input_arg
    with ops.name_scope(arguments.pop("name"), op, flat([arguments[one.name] for one in inputs])) as scope:
        _convert(inputs, arguments)
        if getattr(sys.modules["tensorflow"], "executing_eagerly", bool)():
            return compute(arguments)
        graph = ops.get_default_graph()
        before, added = graph.version, getattr(graph, "_dlstrata_added", 0)
        outputs = compute(arguments)
        named = iter(identity(flat(outputs), scope))
        graph._dlstrata_added = added + graph.version - before - 1
        if not hasattr(random_seed, "_graph_to_seed_dict"):  # With that, only random ops are counted.
            random_seed.get_seed = _get_seed
    return [[next(named) for _ in one] if isinstance(one, list) else next(named) for one in outputs]


def _convert(inputs, arguments):
    # type: (Any, Arguments) -> None
    """Make tensors of the inputs. Those that share a type take it from the first of them."""
    types = {}  # type: Dict[str, Any]
    for one in inputs:
        convert = ops.convert_n_to_tensor if one.number_attr else ops.convert_to_tensor
        arguments[one.name] = convert(arguments[one.name], one.type or types.get(one.type_attr), one.name)
        types[one.type_attr] = flat([arguments[one.name]])[0].dtype.base_dtype


def flat(values):
    # type: (List[Any]) -> List[Any]
    return [one for value in values for one in (value if isinstance(value, list) else [value])]


def identity(tensors, name):
    # type: (List[Any], str) -> List[Any]
    """Make the tensors the outputs of one op. Before TensorFlow 1.4, that is possible only for the first."""
    if len(tensors) > 1 and hasattr(array_ops, "identity_n"):
        return list(array_ops.identity_n(tensors, name=name))
    return [array_ops.identity(tensors[0], name=name)] + tensors[1:]


_plain_get_seed = random_seed.get_seed


def _get_seed(op_seed):
    # type: (Optional[int]) -> Any
    """Give a random op the seed that it has on a GPU. That is the number of ops before it, without ours."""
    graph = ops.get_default_graph()
    added = getattr(graph, "_dlstrata_added", 0)
    if op_seed is None and added and graph.seed is not None and not graph.building_function:
        op_seed = graph._last_id - added
    return _plain_get_seed(op_seed)


def _serve_all_sum(module, on_cpu):
    # type: (Any, Callable[[], bool]) -> None
    """Add up the towers' gradients without NCCL."""
    original = module._apply_all_reduce

    def reduce_all(reduction, tensors):
        # type: (str, List[Any]) -> Any
        if reduction != "sum" or not on_cpu():
            return original(reduction, tensors)
        no_gpu.announce("tensorflow-replicas-on-cpu")
        total, results = math_ops.add_n(list(tensors)), []
        for tensor in tensors:
            with ops.device(tensor.device):
                results.append(array_ops.identity(total))
        return results

    module._apply_all_reduce = reduce_all
