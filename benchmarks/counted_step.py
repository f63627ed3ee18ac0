"""counted_step.py MODEL...: a user's Keras models, on the emulated GPU while it idles.

For each model's name on stdin, it trains briefly and prints one step's counts and host time as JSON.
"""

import json
import sys
import time

import numpy as np
from keras import Sequential, layers

sys.path.append("/emu/source")
import counts

STEPS = 20


def convnet():
    features = [layers.Conv2D(32, 3, activation="relu", input_shape=(28, 28, 1))]
    features += [layers.Conv2D(64, 3, activation="relu"), layers.MaxPooling2D(), layers.Dropout(0.25)]
    head = [layers.Dense(128, activation="relu"), layers.Dropout(0.5), layers.Dense(10, activation="softmax")]
    model = Sequential([*features, layers.Flatten(), *head])
    model.compile("adadelta", "categorical_crossentropy")
    return model, np.random.rand(128, 28, 28, 1), np.eye(10)[np.random.randint(10, size=128)]


def lstm():
    words = layers.Embedding(20000, 128, input_length=80)
    model = Sequential([words, layers.LSTM(128), layers.Dense(1, activation="sigmoid")])
    model.compile("adam", "binary_crossentropy")
    return model, np.random.randint(20000, size=(32, 80)), np.random.randint(2, size=(32, 1))


def prepare(make):
    model, inputs, labels = make()
    inputs, labels = inputs.astype("float32"), labels.astype("float32")
    for _ in range(3):
        model.train_on_batch(inputs, labels)
    return lambda: model.train_on_batch(inputs, labels)


def measure(step):
    step()
    before, ends = counts.calls(), [time.process_time()]
    for _ in range(STEPS):
        step()
        ends.append(time.process_time())
    found = {kind: count / STEPS for kind, count in counts.by_kind(counts.calls() - before).items()}
    return {**found, "host time": 1000 * np.median(np.diff(ends))}


if __name__ == "__main__":
    with counts.idle():
        steps = {name: prepare({"convnet": convnet, "lstm": lstm}[name]) for name in sys.argv[1:]}
        for line in sys.stdin:
            print(json.dumps(measure(steps[line.strip()])), flush=True)
