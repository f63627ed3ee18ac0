"""A model at the top of a script, between the loading of absent data and an endless training."""

import numpy as np
from keras.layers import Dense
from keras.models import Sequential

data = np.load("absent.npy")
sizes = []
for size in (2,):
    sizes.append(size)
model = Sequential()
for size in sizes:
    model.add(Dense(size, input_dim=5))
while True:
    model.fit(data, data)
    model.add(Dense(1))
