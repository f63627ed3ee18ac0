"""Saves a model of TensorFlow 2's Keras, whole and as weights, and what it predicts."""

import numpy as np
from tensorflow import keras
from tensorflow.keras import layers as L


def build():
    words = L.Input((7,))
    steps = L.Bidirectional(L.GRU(3, return_sequences=True))(L.Embedding(20, 4, mask_zero=True)(words))
    scores = L.Dense(2)(L.LayerNormalization()(L.BatchNormalization()(L.LSTM(3)(steps)))) * 2
    model = keras.Model(words, scores)
    model.compile(keras.optimizers.Adam(), "mse")
    return model


if __name__ == "__main__":
    saved, batch = build(), np.random.RandomState(1).randint(4, size=(3, 7)).astype("float32")
    saved.save("whole.h5")
    saved.save_weights("weights.h5")
    np.savez("whole.npz", batch, saved.predict(batch))
