"""train.py MODEL STEPS: a user's Keras script, the same in both images. It prints its times as JSON."""

import json
import os
import sys
import time

STARTED = time.time()

import numpy as np  # noqa: E402 - the imports are part of the first step
from keras import Sequential, layers  # noqa: E402

BATCH = 128


def convnet():
    stack = [
        layers.Conv2D(32, 3, activation="relu", input_shape=(28, 28, 1)),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Dropout(0.25),
        layers.Flatten(),
        layers.Dense(128, activation="relu"),
        layers.Dropout(0.5),
    ]
    return stack, "adadelta", np.random.rand(BATCH, 28, 28, 1).astype("float32")


def lstm():
    """The CPU's cache was warmed with none of these layers. The GPU's was, in other models."""
    stack = [layers.Embedding(1000, 32, input_length=40), layers.LSTM(32), layers.BatchNormalization()]
    return stack, "adam", np.random.randint(1000, size=(BATCH, 40))


stack, optimizer, inputs = {"convnet": convnet, "lstm": lstm}[sys.argv[1]]()
model = Sequential([*stack, layers.Dense(10, activation="softmax")])
model.compile(optimizer, "categorical_crossentropy", metrics=["accuracy"])
labels = np.eye(10, dtype="float32")[np.random.randint(10, size=BATCH)]
ends, used = [], []
for _ in range(1 + int(sys.argv[2])):
    model.train_on_batch(inputs, labels)
    ends.append(time.time())
    used.append(sum(os.times()[:4]))  # With the compilers, which are children.
print(json.dumps({"first": ends[0] - STARTED, "cpu": used[0], "rate": BATCH / np.median(np.diff(ends))}))
