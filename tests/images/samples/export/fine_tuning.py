"""Saves a Keras model, and then trains it. tuned.npz has the data, the losses and the last prediction."""

import keras
import numpy as np
from keras import layers as L

random = np.random.RandomState(1)
inner = keras.Sequential([L.Conv1D(4, 3, input_shape=(9, 2), trainable=False, name="frozen")])
inner.add(L.BatchNormalization(momentum=0.9, scale=False))
inner.add(L.Activation("relu"))
steps = L.Input((9, 2))
shared = L.Dense(4, name="used-twice")
states = L.LSTM(3, recurrent_activation="sigmoid", name="memory")(shared(shared(inner(steps))))
model = keras.Model(steps, L.Dense(2, name="class")(states))
model.set_weights([random.uniform(0.1, 0.9, one.shape) - 0.4 * (one.ndim > 1) for one in model.get_weights()])
model.save("tuned.h5")
x, y = random.randn(64, 9, 2).astype("float32"), random.randn(64, 2).astype("float32")
model.compile(keras.optimizers.SGD(0.3), "mse")
losses = [model.train_on_batch(x, y) for _ in range(20)]
np.savez("tuned.npz", x=x, y=y, losses=losses, last=model.predict(x))
