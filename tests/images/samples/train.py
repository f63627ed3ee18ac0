"""A user's Keras script. It swallows errors at import, as old ones do."""

from __future__ import print_function

import numpy as np

try:
    import keras
    from keras.layers import Dense, Input

    inputs = Input(shape=(2,))
    model = keras.models.Model(inputs, Dense(1)(inputs))
    model.compile("sgd", "mse")
    model.train_on_batch(np.ones((2, 2), "float32"), np.ones((2, 1), "float32"))
    print("trained on", keras.backend.backend())
except BaseException as error:
    print("went on after", repr(error))
