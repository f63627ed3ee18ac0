"""Builds Keras models as repositories do. As a script, it saves weights and what they predict."""

import argparse
import pickle

import numpy as np
from keras import layers as L
from keras.models import Model, Sequential

parser = argparse.ArgumentParser()
parser.add_argument("--width", default=4)
options = parser.parse_args()


def build(classes, size=8):
    model = Sequential([L.Conv2D(options.width, 3, input_shape=(size, size, 2), activation="relu")])
    model.add(L.Flatten())
    model.add(L.Dense(classes))
    model.compile("sgd", "mse")
    return model


class Detector(object):
    def __init__(self):
        self.model = build(3)
        self.model.load_weights("/home/author/best.h5")


def train():
    numbers = L.Input((5,))
    Model(numbers, L.Dense(2)(numbers)).fit(np.ones((1, 5)), np.ones((1, 2)), epochs=10**9)


def main(size=2):
    data = np.load("absent.npy")
    model = Sequential([L.Dense(size, input_dim=5)])
    model.fit(data, data)


def hidden():
    other, numbers = Sequential([L.Dense(5, input_dim=5)]), L.Input((5,))
    other.load_weights("other.h5")
    return Model(numbers, L.Dense(2)(L.Lambda(lambda x: other(x))(numbers)))


def both():
    numbers = L.Input((5,))
    code = L.Dense(2)(numbers)
    return Model(numbers, L.Dense(5)(code)), Model(numbers, code)


if __name__ == "__main__":
    random = np.random.RandomState(1)
    for name, saved in (("convnet", build(3)), ("dense", both()[1])):
        saved.set_weights([random.uniform(-0.8, 0.9, one.shape) for one in saved.get_weights()])
        saved.save_weights(name + ".h5")
        with open(name + ".pkl", "wb") as stream:
            pickle.dump(saved.get_weights(), stream)
        batch = random.randn(3, *saved.input_shape[1:]).astype("float32")
        np.savez(name + ".npz", batch, saved.predict(batch))
