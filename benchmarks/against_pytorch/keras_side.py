"""The side that runs in one mode of an image or of the kit, and trains one model."""

import re
import sys
from typing import Any, List

import numpy as np
from dlstrata_runtime import versions
from dlstrata_runtime.selftest.backend import Backend, prove

from . import keras_models, workloads
from .side import Row, Side, Skip, serve


class KerasSide(Side):
    def __init__(self) -> None:
        self._backend = Backend()
        self._is_eager = self._backend.name == "tensorflow" and versions.series("tensorflow") >= (2,)

    def prepare(self, name: str, scale: str) -> Row:
        """Compile all that will be needed, and take the first step."""
        if self._backend.fast_notice and not self._backend.loosened:
            raise Skip(self._backend.fast_notice)
        np.random.seed(0)  # Keras draws dropout's seeds from here.
        size = self._size = workloads.SIZES[scale][name]
        self._inputs, classes = workloads.batch(size)
        is_binary = isinstance(size, workloads.Lstm)
        self._targets = (classes[:, None] if is_binary else np.eye(size.classes)[classes]).astype("float32")
        # No two frameworks drop the same units, so the losses are checked on a twin with no dropout.
        self._checked = self._model = keras_models.build(size, has_dropout=False)
        self._first_loss = self._train(self._checked, workloads.FIRST_BATCH)
        if isinstance(size, workloads.Convnet):
            self._model = keras_models.build(size, has_dropout=True)
            self._train(self._model, workloads.FIRST_BATCH)
        ops = self._backend.ops
        return {
            "device": self._backend.device,
            "evidence": self._evidence(),
            "loosened": self._backend.loosened,
            "batch": size.batch,
            "weights": sum(_count(weight) for weight in self._model.trainable_weights),
            "float32_error": workloads.float32_error(
                lambda *arrays: ops.matmul(*arrays).run()[0], lambda *arrays: ops.conv2d(*arrays).run()[0]
            ),
        }

    def check(self) -> Row:
        return {"losses": [self._first_loss, self._train(self._checked), self._train(self._checked)]}

    def step(self) -> float:
        return self._train(self._model)

    def _train(self, model: Any, count: Any = None) -> float:
        if self._is_eager:  # Keras 3 would give the mean of all steps so far.
            model.reset_metrics()
        return float(model.train_on_batch(self._inputs[:count], self._targets[:count]))

    def _evidence(self) -> str:
        """Name the ops that show that the model is on the GPU, or raise an error."""
        if self._is_eager:
            weights = self._model.trainable_weights
            return prove(
                [("Variable", "GPU" in weight.handle.device) for weight in weights], ["Variable"], True
            )
        ops, is_lstm = self._backend.ops, isinstance(self._size, workloads.Lstm)
        found = (ops.of_recurrent if is_lstm else ops.of_keras)(
            self._model, self._inputs[: workloads.FIRST_BATCH]
        )
        needs = [*found.needs, "CudnnRNN"] if is_lstm and self._size.biases == 2 else found.needs
        return prove(found.placement(), [need + "|XlaRun" for need in needs], True)

    def ops(self, steps: int) -> List[Row]:
        if self._backend.name == "theano":
            return self._theano_ops(steps)
        if self._backend.name == "tensorflow" and not self._is_eager:
            return self._session_ops(steps)
        return []

    def _theano_ops(self, steps: int) -> List[Row]:
        machine = self._model.train_function.function.fn
        machine.time_thunks = True  # Theano's own profile would compile the function again.
        for _ in range(steps):
            self.step()
        return [
            {"name": type(node.op).__name__, "calls": calls, "host_ms": 1000 * seconds}
            for node, calls, seconds in zip(machine.nodes, machine.call_counts, machine.call_times)
        ]

    def _session_ops(self, steps: int) -> List[Row]:
        tf, function = self._backend.ops.tf, self._model.train_function
        function.run_options = tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE)
        function._callable_fn = None  # It holds the old options.
        found = []
        for _ in range(steps):
            function.run_metadata = tf.RunMetadata()
            self.step()
            for device in function.run_metadata.step_stats.dev_stats:
                for node in device.node_stats:
                    op = re.search(r" = (\w+)\(", node.timeline_label)
                    name = (op.group(1) if op else "transfer") + (
                        "" if "GPU" in device.device else " on the CPU"
                    )
                    found.append({"name": name, "calls": 1, "host_ms": node.all_end_rel_micros / 1000})
        return found


def _count(weight: Any) -> int:
    shape = weight._keras_shape if hasattr(weight, "_keras_shape") else weight.shape
    return int(np.prod([int(length) for length in shape]))


if __name__ == "__main__":
    sys.setrecursionlimit(20000)  # Theano's gradient recurses through all of ResNet-50.
    serve(KerasSide)
