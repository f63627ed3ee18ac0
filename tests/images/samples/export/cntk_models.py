"""Saves CNTK's own models as NAME.cntk, and NAME.npz with inputs and their results."""

import cntk as C
import numpy as np

random = np.random.RandomState(1)
images, steps = C.input_variable((2, 8, 6), name="images"), C.sequence.input_variable(3, name="steps")
left, right = C.input_variable(3, name="left"), C.input_variable(2, name="right")
convolved = C.layers.BatchNormalization(map_rank=1)(C.layers.Convolution2D((3, 2), 4)(images))
MODELS = {
    "own_convnet": C.layers.Dense(3)(C.layers.Dropout(0.5)(C.relu(convolved))),
    "own_recurrent": C.layers.Dense(2)(C.sequence.last(C.layers.Recurrence(C.layers.LSTM(4))(steps))),
    "own_two_inputs": C.layers.Dense(2, C.tanh)(C.splice(left, right)),
}
for name, model in MODELS.items():
    for one in [*model.parameters, *(c for c in model.constants if c.name.startswith("aggregate"))]:
        one.value = random.uniform(-0.8 if one.is_parameter else 0.5, 0.9, one.shape).astype("float32")
    model.save(name + ".cntk")
    inputs = [random.randn(*(3, 5)[: len(v.dynamic_axes)], *v.shape).astype("f") for v in model.arguments]
    np.savez(name + ".npz", *inputs, model.eval(dict(zip(model.arguments, inputs))))
