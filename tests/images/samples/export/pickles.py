"""Saves pickles as Theano's tutorial and Lasagne's users do."""

import gzip
import pickle

import numpy as np
import theano


class Classifier(object):
    def __init__(self):
        self.W = theano.shared(np.arange(6.0).reshape(2, 3), "W")
        self.output = theano.tensor.matrix().dot(self.W)


with open("object.pkl", "wb") as stream:
    pickle.dump(Classifier(), stream, 0)
with gzip.open("values.pkl.gz", "wb") as stream:
    pickle.dump({"param values": [np.full((2, 2), -1.5, "float32"), np.arange(3)]}, stream, 2)
