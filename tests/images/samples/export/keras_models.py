"""keras_models.py NAME...: saves NAME.h5, and NAME.npz with inputs and what `predict` makes of them."""

import sys

import keras
import numpy as np
from keras import layers as L

random = np.random.RandomState(1)


def chain(tensor, *layers):
    for layer in layers:
        tensor = layer(tensor)
    return tensor


def convnet():
    """Its kernels and images are not square, and its channels come first before the Flatten."""
    images, first = L.Input((3, 9, 12)), {"data_format": "channels_first"}
    layers = [L.Conv2D(4, (3, 2), padding="same", **first), L.BatchNormalization(axis=1, name="normalised")]
    layers += [L.Activation("relu"), L.Permute((2, 3, 1)), L.MaxPooling2D(), L.Dropout(0.5), L.Flatten()]
    if keras.backend.backend() == "tensorflow":  # On a CPU, TensorFlow 1 convolves only with channels last.
        layers[:1] = [L.Permute((2, 3, 1)), L.Conv2D(4, (3, 2), padding="same"), L.Permute((3, 1, 2))]
    return keras.Model(images, chain(images, *layers, L.Dense(5, activation="softmax")))


def recurrent():
    """It has a mask, hard sigmoids and both directions."""
    words = L.Input((7,))
    layers = [L.Embedding(20, 4, mask_zero=True), L.LSTM(5, return_sequences=True, dropout=0.3)]
    return keras.Model(words, chain(words, *layers, L.Bidirectional(L.GRU(3)), L.Dense(2)))


def two_inputs():
    signal, facts = L.Input((10, 3), name="signal"), L.Input((4,), name="facts")
    both = L.concatenate([chain(signal, L.Conv1D(4, 3), L.GlobalMaxPooling1D()), L.Dense(3)(facts)])
    return keras.Model([signal, facts], [L.Dense(2, activation="tanh")(both), L.Dense(1)(both)])


def keras_1():
    """Keras 1 orders an LSTM's weights by gate, and keeps kernels in Theano's order."""
    images = L.Input((2, 8, 6))
    layers = [L.Convolution2D(3, 3, 2, dim_ordering="th"), L.BatchNormalization(axis=1), L.Reshape((3, 30))]
    return keras.models.Model(images, chain(images, *layers, L.LSTM(4), L.Dense(2)))


def custom():
    from own_layers import Scale

    numbers = L.Input((6,))
    return keras.Model(numbers, chain(numbers, L.Lambda(lambda x: x / 2.0 - 1), L.Dense(3), Scale()))


def sample(tensor, model):
    shape = (3,) + tensor._keras_shape[1:]
    if isinstance(model.layers[1], L.Embedding):
        return (random.randint(1, 20, shape) * (random.rand(*shape) > 0.3)).astype("float32")
    return random.randn(*shape).astype("float32")


for name in sys.argv[1:]:
    model = globals()[name]()
    for layer in model.layers:  # A new batch normalisation, or a bias of zeros, would hide a mistake.
        low = 0.5 if isinstance(layer, L.BatchNormalization) else -0.8
        layer.set_weights([random.uniform(low, 0.9, one.shape) for one in layer.get_weights()])
    if hasattr(model, "save"):
        model.save(name + ".h5")
    else:  # Early releases keep the architecture apart.
        model.save_weights(name + ".h5")
    if name == "keras_1":
        with open(name + ".json", "w") as stream:
            stream.write(model.to_json())
    inputs = [sample(one, model) for one in model.inputs]
    outputs = model.predict(inputs)
    np.savez(name + ".npz", *(inputs + (outputs if isinstance(outputs, list) else [outputs])))
