"""Converts a frozen TensorFlow graph with tf2onnx."""

import functools
import logging
from typing import Any, Callable, List

import tensorflow as tf
import tf2onnx
from tf2onnx.rewriter.unit_rnn_rewriter_base import UnitRnnRewriterBase

from .onnx_graphs import Target, Unconvertible, rename

_GRADIENT_ONLY = ("StopGradient", "PreventGradient")


def candidates(target: Target) -> List[Callable[[], Any]]:
    # tf2onnx turns a loop that looks like an LSTM or a GRU into that op, and can miss how it differs.
    return [functools.partial(_convert, target, fuses) for fuses in (True, False)]


def _convert(target: Target, fuses_loops: bool) -> Any:
    graph = tf.compat.v1.GraphDef()
    with open(f"{target.stem}.pb", "rb") as stream:
        graph.ParseFromString(stream.read())
    if not fuses_loops:
        UnitRnnRewriterBase.need_rewrite = lambda rewriter, context: False
    inputs, outputs = ([f"{one.name}:0" for one in side] for side in (target.inputs, target.outputs))
    unsupported = _Unsupported()
    logging.getLogger("tf2onnx").addHandler(unsupported)
    handlers: Any = dict.fromkeys(_GRADIENT_ONLY, (_keep_stop, [])) if target.is_for_training else None
    model, _ = tf2onnx.convert.from_graph_def(
        graph, "model", inputs, outputs, target.opset, custom_op_handlers=handlers
    )
    if unsupported.ops:
        firsts = [node.input[0] for node in graph.node if node.op in unsupported.ops and node.input]
        before = [name for name in firsts[:1] if not name.startswith("dlstrata_")]
        raise Unconvertible("tf2onnx lacks " + ", ".join(sorted(unsupported.ops)), *before)
    rename(model.graph, {name: name[:-2] for name in (*inputs, *outputs)})
    # tf2onnx cannot always tell a rank, and a model must declare one.
    for ours, theirs in zip((*target.inputs, *target.outputs), (*model.graph.input, *model.graph.output)):
        theirs.type.tensor_type.shape.CopyFrom(ours.type.tensor_type.shape)
    return model


def _keep_stop(context: Any, node: Any, name: str, arguments: Any) -> None:
    node.type, node.domain = "StopGradient", "dlstrata"


class _Unsupported(logging.Handler):
    """tf2onnx only logs an op that it lacks, and writes a model that no runtime loads."""

    def __init__(self) -> None:
        super().__init__()
        self.ops: List[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Unsupported ops") and isinstance(record.args, dict):
            self.ops += record.args
