"""As a script, it saves Lasagne's weights as its users do, and what they predict."""

import pickle

import lasagne
import numpy as np
import theano
from lasagne import layers as L
from lasagne.nonlinearities import leaky_rectify, softmax, tanh


class Square(L.Layer):
    def __init__(self, incoming):
        super(Square, self).__init__(incoming)
        self.scale = self.add_param(lasagne.init.Normal(), (incoming.output_shape[1],), "scale")

    def get_output_for(self, x, **options):
        return self.scale * x * theano.gradient.zero_grad(x)


def convnet(input_var=None):
    net = {"images": L.InputLayer((None, 2, 11, 9), input_var)}
    net["first"] = L.Conv2DLayer(net["images"], 3, (3, 5), pad="same", nonlinearity=leaky_rectify)
    net["pooled"] = L.MaxPool2DLayer(net["first"], 2, ignore_border=False)
    branches = [L.NINLayer(net["pooled"], 2), L.Conv2DLayer(net["pooled"], 2, 3, pad=1, nonlinearity=tanh)]
    mean = L.Pool2DLayer(
        L.PadLayer(L.ConcatLayer(branches), [(1, 0), 2], 0.5), 3, 2, 1, mode="average_inc_pad"
    )
    net["scores"] = L.DenseLayer(
        Square(L.DenseLayer(L.dropout(mean), 4, nonlinearity=tanh)), 3, nonlinearity=softmax
    )
    return net


def recurrent():
    words = L.InputLayer((None, 6), theano.tensor.imatrix(), name="words")
    mask, steps = L.InputLayer((None, 6), name="mask"), L.EmbeddingLayer(words, 9, 4)
    layers = [
        L.LSTMLayer(steps, 3, mask_input=mask, grad_clipping=0.1),
        L.LSTMLayer(steps, 3, peepholes=False, backwards=True),
        L.GRULayer(steps, 3),
        L.GRULayer(steps, 3, mask_input=mask, learn_init=True),
        L.RecurrentLayer(steps, 3),
        L.CustomRecurrentLayer(steps, *(L.DenseLayer(L.InputLayer((None, n)), 3) for n in (4, 3))),
    ]
    return L.DenseLayer(L.SliceLayer(L.ElemwiseSumLayer(layers), -1, 1), 2, nonlinearity=None)


def as_from_a_gpu(network):
    """Return a pickle in which the weights have the classes of Theano's old GPU back end."""
    for one in L.get_all_params(network):
        one.type = one.container.type = CudaNdarrayType(one.broadcastable)
        one.container.storage[0] = OnTheGpu(one.container.storage[0])
        one.__class__ = CudaNdarraySharedVariable
    return pickle.dumps(network, 2).replace(b"c__main__\nCuda", b"ctheano.sandbox.cuda.type\nCuda")


class CudaNdarrayType(object):
    def __init__(self, broadcastable):
        self.broadcastable, self.name = broadcastable, None


class CudaNdarraySharedVariable(theano.tensor.sharedvar.TensorSharedVariable):
    pass


def CudaNdarray_unpickler(array):
    raise RuntimeError("There is no GPU.")


class OnTheGpu(object):
    def __init__(self, array):
        self.array = array

    def __reduce__(self):
        return CudaNdarray_unpickler, (self.array,)


if __name__ == "__main__":
    random = np.random.RandomState(1)
    batches = {"convnet": [random.randn(3, 2, 11, 9).astype("float32")]}
    batches["recurrent"] = [random.randint(9, size=(3, 6)).astype("int32"), np.tri(3, 6, 3, "float32")]
    for name, last in (("convnet", convnet()["scores"]), ("recurrent", recurrent())):
        for one in L.get_all_params(last, trainable=True):
            one.set_value(random.uniform(-0.8, 0.9, one.get_value().shape).astype(one.dtype))
        values = L.get_all_param_values(last)
        np.savez(name + "_weights.npz", *values)
        with open(name + ".pkl", "wb") as stream:
            pickle.dump({"param values": values, "mean image": np.ones((2, 11, 9))}, stream, 2)
        inputs = [one.input_var for one in L.get_all_layers(last) if isinstance(one, L.InputLayer)]
        predict = theano.function(inputs, L.get_output(last, deterministic=True))
        np.savez(name + ".npz", *(batches[name] + [predict(*batches[name])]))
        with open(name + "_whole.pkl", "wb") as stream:
            stream.write(as_from_a_gpu(last))
