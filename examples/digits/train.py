"""Trains a small convnet on the 8x8 digits that come with scikit-learn, as one would have in 2018."""

import numpy as np
import tensorflow as tf
from keras import backend, layers, models
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

np.random.seed(0)
tf.set_random_seed(0)
backend.set_session(tf.Session())

digits = load_digits()
images = digits.images[..., np.newaxis] / 16
x_train, x_test, y_train, y_test = train_test_split(images, digits.target, random_state=0)

model = models.Sequential()
model.add(layers.Conv2D(16, (3, 3), activation="relu", input_shape=(8, 8, 1), name="pixels"))
model.add(layers.Flatten())
model.add(layers.Dense(10, activation="softmax", name="digit"))
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(x_train, y_train, epochs=20, verbose=0)

print("Accuracy on held-out digits:", round(model.evaluate(x_test, y_test, verbose=0)[1], 2))
model.save("digits.h5")
