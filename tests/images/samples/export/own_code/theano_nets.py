"""Graphs that are written with Theano itself. Two of their weights have the same shape, and no name."""

import pickle

import numpy as np
import theano
import theano.tensor as T
from theano.tensor.signal.pool import pool_2d


def weight(*shape):
    return theano.shared(np.random.uniform(-0.8, 0.9, shape).astype("float32"))


class Net(object):
    def __init__(self):
        self.x, labels = T.fmatrix("x"), T.ivector("labels")
        kernel, first, second, last = weight(2, 1, 3, 2), weight(6, 6), weight(6, 6), weight(6, 2)
        maps = pool_2d(T.nnet.conv2d(self.x.reshape((-1, 1, 8, 7)), kernel), (2, 2), ignore_border=True)
        steps = T.tanh(maps).dimshuffle(2, 0, 1, 3).flatten(3)
        states, _ = theano.scan(
            lambda x, h: T.tanh(x.dot(first) + h.dot(second)), steps, T.zeros_like(steps[0])
        )
        # This loop is inside another.
        twice = theano.scan(lambda row: theano.scan(lambda one: one * 2 + 1, row)[0], states[-1])[0]
        self.scores = twice.dot(last)
        self.loss = self.scores[T.arange(labels.shape[0]), labels].sum()
        self.params = [last, second, first, kernel]


def ends():
    net = Net()
    return [net.x], [net.scores], net.params


if __name__ == "__main__":
    saved, batch = Net(), np.random.randn(3, 56).astype("float32")
    with open("theano.pkl", "wb") as stream:
        for one in saved.params:
            pickle.dump(one.get_value(), stream)
    np.savez("theano.npz", batch, saved.scores.eval({saved.x: batch}))
