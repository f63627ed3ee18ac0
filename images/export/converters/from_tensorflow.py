"""Converts a frozen TensorFlow graph with tf2onnx."""

import functools
import itertools
import logging
from typing import Any, Callable, Dict, List

import tensorflow as tf
import tf2onnx
from tf2onnx.rewriter.unit_rnn_rewriter_base import UnitRnnRewriterBase

from .onnx_graphs import OPSET, ends, rename


def candidates(task: Dict[str, Any], runs: List[Any]) -> List[Callable[[], Any]]:
    # tf2onnx turns a loop that looks like an LSTM or a GRU into that op, and can miss how it differs.
    return [functools.partial(_convert, task, runs, fuses) for fuses in (True, False)]


def _convert(task: Dict[str, Any], runs: List[Any], fuses_loops: bool) -> Any:
    graph = tf.compat.v1.GraphDef()
    with open("graph.pb", "rb") as stream:
        graph.ParseFromString(stream.read())
    if not fuses_loops:
        UnitRnnRewriterBase.need_rewrite = lambda rewriter, context: False
    inputs = [f"dlstrata_input_{n}:0" for n in range(len(task["inputs"]))]
    outputs = [f"dlstrata_output_{n}:0" for n in range(len(task["outputs"]))]
    unsupported = _Unsupported()
    logging.getLogger("tf2onnx").addHandler(unsupported)
    model, _ = tf2onnx.convert.from_graph_def(graph, "model", inputs, outputs, OPSET)
    if unsupported.ops:
        raise NotImplementedError("tf2onnx lacks " + ", ".join(sorted(unsupported.ops)))
    rename(model.graph, {name: name[:-2] for name in (*inputs, *outputs)})
    # tf2onnx cannot always tell a rank, and a model must declare one.
    for ours, theirs in zip(itertools.chain(*ends(task, runs)), (*model.graph.input, *model.graph.output)):
        theirs.type.tensor_type.shape.CopyFrom(ours.type.tensor_type.shape)
    return model


class _Unsupported(logging.Handler):
    """tf2onnx only logs an op that it lacks, and writes a model that no runtime loads."""

    def __init__(self) -> None:
        super().__init__()
        self.ops: List[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Unsupported ops") and isinstance(record.args, dict):
            self.ops += record.args
