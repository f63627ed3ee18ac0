"""keras_layers.py GROUP...: like keras_models.py, for models with many of Keras's layers side by side."""

import sys

import keras
import numpy as np
from keras import backend as K
from keras import layers as L


def images():
    x = L.Input((9, 10, 3))
    layers = [
        L.Conv2D(2, (2, 4), strides=2, padding="same"),
        L.Conv2D(2, 3, dilation_rate=2, padding="same"),
        L.Conv2DTranspose(2, (3, 2), strides=2),
        L.SeparableConv2D(2, (3, 2), depth_multiplier=2),
        L.DepthwiseConv2D((2, 3)),
        L.MaxPooling2D(3, 2, "same"),
        L.AveragePooling2D((2, 3), padding="same"),
        L.UpSampling2D((2, 3)),
        L.ZeroPadding2D(((1, 2), (0, 3))),
        L.Cropping2D(((1, 2), (0, 3))),
        L.GlobalAveragePooling2D(),
        L.SpatialDropout2D(0.5),
        L.PReLU(shared_axes=[1, 2]),
        L.TimeDistributed(L.Conv1D(2, 3, padding="causal")),
    ]
    volume = L.MaxPooling3D((2, 1, 1))(L.Conv3D(2, (2, 3, 2))(L.Reshape((9, 5, 2, 3))(x)))
    return keras.Model(x, [layer(x) for layer in layers] + [volume])


def windows():
    """Each backend pads these in its own way, which also depends on the image's size."""
    x = L.Input((None, None, 2) if K.backend() != "cntk" else (11, 8, 2))
    y, same = L.Conv2D(2, 1)(x), {"padding": "same"}
    layers = [L.Conv2D(2, size, strides=stride, **same) for size in (2, 3, 5) for stride in (1, 2, 3)]
    layers += [L.MaxPooling2D(size, stride, **same) for size in (2, 3) for stride in (1, 2)]
    layers += [keras.Sequential([L.Conv2D(8, 1, input_shape=K.int_shape(y)[1:]), L.Conv2D(16, 1, strides=2)])]
    layers += [L.Conv2DTranspose(2, 3, strides=stride, **same) for stride in (1, 2)]
    return keras.Model(x, [layer(y) for layer in layers])


def traced():
    """PyTorch has none of these, and some hold a loop, a mask or a stopped gradient."""
    x = L.Input((4, 5, 6, 2))
    rows = L.Masking()(L.Reshape((4, 60))(x))
    outputs = [
        L.ConvLSTM2D(2, (3, 2), padding="same")(x),
        L.RNN(L.GRUCell(3))(L.Dense(3)(L.Reshape((4, 60))(x))),
        L.LSTM(2)(L.add([rows, rows])),
        L.Lambda(lambda v: K.stop_gradient(v) * v[:, ::-1])(L.Dense(2)(x)),
        L.TimeDistributed(keras.Sequential([L.Conv2D(2, 2, input_shape=(5, 6, 2)), L.MaxPooling2D()]))(x),
    ]
    return keras.Model(x, outputs)


def sequences():
    x = L.Input((6, 4))
    masked = L.Masking()(x)
    outputs = [
        L.SimpleRNN(3, go_backwards=True, return_sequences=True)(x),
        L.GRU(3, reset_after=True, recurrent_activation="sigmoid")(x),
        L.LSTM(3, unroll=True)(masked),
        L.GRU(3)(x, initial_state=L.LSTM(3, return_state=True)(masked)[2]),
        L.Bidirectional(L.LSTM(2, return_sequences=True), "sum")(x),
        L.TimeDistributed(L.Dense(2))(x),
        L.LocallyConnected1D(2, 3)(x),
        L.UpSampling1D()(L.AveragePooling1D()(x)),
        L.Dot(2, normalize=True)([x, x]),
    ]
    return keras.Model(x, outputs)


def vectors():
    x = L.Input((5,))
    y = L.Dense(5)(x)
    outputs = [L.Activation(name)(y) for name in ("elu", "selu", "softplus", "softsign", "hard_sigmoid")]
    layers = [L.LeakyReLU(), L.ThresholdedReLU(0.2), L.ReLU(0.5), L.RepeatVector(2), L.GaussianNoise(1)]
    layers += [L.AlphaDropout(0.5), L.Lambda(lambda v: K.l2_normalize(v, 1) + K.std(v, 1, keepdims=True))]
    merges = [L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Dot(1)]
    return keras.Model(x, outputs + [layer(y) for layer in layers] + [merge([x, y]) for merge in merges])


random = np.random.RandomState(1)
for name in sys.argv[1:]:
    model = globals()[name]()
    model.set_weights([random.uniform(-0.8, 0.9, one.shape) for one in model.get_weights()])
    model.save(name + ".h5")
    batch = random.randn(3, *[size or 7 + n for n, size in enumerate(model.input_shape[1:])]).astype(
        "float32"
    )
    batch[0, :2] = 0
    np.savez(name + ".npz", batch, *model.predict(batch))
