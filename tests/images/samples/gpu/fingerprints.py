"""fingerprints.py MODEL...: trains Keras models, and prints their launches and a hash of their numbers."""

import hashlib
import json
import sys

import numpy as np
from keras import Sequential, layers, optimizers

sys.path.append("/emu/source")
import counts


def convnet():
    stack = [layers.Conv2D(4, 3, activation="relu", input_shape=(10, 10, 1))]
    stack += [layers.Conv2D(6, 3, activation="relu"), layers.MaxPooling2D(), layers.Dropout(0.25)]
    stack += [layers.Flatten(), layers.Dense(16, activation="relu"), layers.Dropout(0.5)]
    stack += [layers.Dense(10, activation="softmax")]
    return stack, "adadelta", "categorical_crossentropy", np.random.rand(8, 10, 10, 1), np.eye(8, 10)


def lstm(implementation=2):
    stack = [layers.Embedding(50, 8, input_length=6), layers.LSTM(8, implementation=implementation)]
    stack += [layers.Dense(1, activation="sigmoid")]
    return stack, "adam", "binary_crossentropy", np.random.randint(50, size=(40, 6)), np.eye(40, 1)


def older_lstm():
    """Before Keras 2.3, each gate has products of its own by default."""
    return lstm(implementation=1)


def mixed():
    stack = [layers.Masking(input_shape=(5, 3)), layers.GRU(4, return_sequences=True, recurrent_dropout=0.2)]
    stack += [layers.BatchNormalization(), layers.SimpleRNN(4, go_backwards=True), layers.ELU()]
    stack += [layers.Dense(2, kernel_regularizer="l2", kernel_constraint="max_norm")]
    inputs = np.random.rand(6, 5, 3) * (np.random.rand(6, 5, 1) > 0.2)
    return stack, optimizers.Nadam(clipnorm=0.5), "logcosh", inputs, np.random.rand(6, 2)


def fingerprint(make):
    np.random.seed(0)
    stack, optimizer, loss, inputs, labels = make()
    model = Sequential(stack)
    model.compile(optimizer, loss)
    losses = [model.train_on_batch(inputs, labels)]
    before = counts.calls()  # The first step also compiles, which launches kernels of its own.
    losses += [model.train_on_batch(inputs[step:], labels[step:]) for step in (0, 1, 0)]
    launches = counts.by_kind(counts.calls() - before)["launches"]
    arrays = [np.array(losses), model.predict(inputs)] + model.get_weights() + model.optimizer.get_weights()
    assert all(np.isfinite(array).all() for array in arrays) and len(set(map(float, losses))) == 4
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest(), launches


found = {"hashes": {}, "launches": {}}
for name in sys.argv[1:]:
    found["hashes"][name], found["launches"][name] = fingerprint(globals()[name])
print(json.dumps(found))
