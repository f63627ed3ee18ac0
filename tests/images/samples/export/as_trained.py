"""Saves models whose numbers depend on more than their file's architecture."""

import keras
import numpy as np
from keras import backend as K
from keras import layers as L


class Peak(L.Layer):
    def call(self, x):
        return x / K.sum(K.abs(x), axis=1 if K.image_data_format() == "channels_first" else -1, keepdims=True)


def save(name, model):
    x = np.random.RandomState(0).randn(3, *model.input_shape[1:]).astype("float32")
    model.save(name + ".h5")
    np.savez(name + ".npz", x, model.predict(x))


if __name__ == "__main__":
    dense = keras.Sequential([L.Dense(3, input_shape=(4,))])
    save("full", dense)
    dense.set_weights([weights + 1 for weights in dense.get_weights()])
    save("best", dense)
    dense.save_weights("best.h5")
    vars(K)["set_image_data_format"]("channels_first")  # No search of this file finds that.
    save("peak", keras.Sequential([Peak(input_shape=(3, 4, 4))]))
    asks = L.Lambda(lambda x: K.max(x, axis=1 if K.image_data_format() == "channels_first" else -1))
    save("asks", keras.Sequential([L.Cropping2D(1, input_shape=(3, 5, 5)), asks]))
