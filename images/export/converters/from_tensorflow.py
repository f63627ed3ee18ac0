"""Converts a frozen TensorFlow graph with tf2onnx."""

import functools
import logging
from typing import Any, Callable, Dict, List

import tensorflow as tf
import tf2onnx

from .onnx_graphs import OPSET, rename


def candidates(task: Dict[str, Any], runs: List[Any]) -> List[Callable[[], Any]]:
    # tf2onnx turns a loop that looks like an LSTM or a GRU into that op, and can miss how it differs.
    return [functools.partial(_convert, task, fuses) for fuses in (True, False)]


def _convert(task: Dict[str, Any], fuses_loops: bool) -> Any:
    graph = tf.compat.v1.GraphDef()
    with open("graph.pb", "rb") as stream:
        graph.ParseFromString(stream.read())
    if not fuses_loops:
        for name in vars(tf2onnx.tfonnx).copy():
            if name.startswith(("rewrite_single_direction_", "rewrite_bi_direction_", "rewrite_custom_rnn")):
                setattr(tf2onnx.tfonnx, name, lambda graph, ops: ops)
    inputs = [f"dlstrata_input_{n}:0" for n in range(len(task["inputs"]))]
    outputs = [f"dlstrata_output_{n}:0" for n in range(len(task["outputs"]))]
    unsupported = _Unsupported()
    logging.getLogger("tf2onnx").addHandler(unsupported)
    model, _ = tf2onnx.convert.from_graph_def(graph, "model", inputs, outputs, OPSET)
    if unsupported.ops:
        raise NotImplementedError("tf2onnx lacks " + ", ".join(sorted(unsupported.ops)))
    rename(model.graph, {name: name[:-2] for name in (*inputs, *outputs)})
    return model


class _Unsupported(logging.Handler):
    """tf2onnx only logs an op that it lacks, and writes a model that no runtime loads."""

    def __init__(self) -> None:
        super().__init__()
        self.ops: List[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Unsupported ops") and isinstance(record.args, dict):
            self.ops += record.args
