"""Ways to use each of Keras's layers, as plain data."""

from __future__ import absolute_import

from collections import OrderedDict

from ... import MYPY

if MYPY:
    from typing import Any, Dict, List  # noqa: F401

VECTOR, STEPS, IMAGE, VOLUME = (6,), (5, 4), (7, 6, 3), (5, 4, 6, 2)
WORDS = 7  # An Embedding's input is below this.
_FIRST = {"data_format": "channels_first"}


class Layer(object):
    """A call of one of Keras's classes. Its arguments may be Layers, or lists of them."""

    def __init__(self, name, *arguments, **options):
        # type: (str, *Any, **Any) -> None
        self.name, self.arguments, self.options = name, arguments, options

    def __repr__(self):
        # type: () -> str
        words = [str(a) for a in self.arguments] + ["%s=%s" % pair for pair in sorted(self.options.items())]
        return "%s(%s)" % (self.name, ", ".join(words))


class Case(object):
    def __init__(self, layer, shapes, masked=False, training=False, noisy=False, main=False):
        # type: (Layer, List[Any], bool, bool, bool, bool) -> None
        self.layer, self.shapes = layer, shapes  # The shapes leave out the batch.
        self.masked, self.training, self.noisy = masked, training, noisy
        self.main = main  # A layer's first case, and those that take another way through the libraries.
        self.label = "%r%s%s on %s" % (
            layer,
            " masked" if masked else "",
            " training" if training else "",
            " and ".join(map(str, shapes)),
        )


CASES = OrderedDict()  # type: Dict[str, List[Case]]  # by the layer's name in lower case


def _add(name, shapes, *arguments, **options):
    # type: (str, Any, *Any, **Any) -> None
    flags = [options.pop(flag, False) for flag in ("masked", "training", "noisy")]
    flags.append(options.pop("main", False) or name.lower() not in CASES)
    case = Case(Layer(name, *arguments, **options), shapes if isinstance(shapes, list) else [shapes], *flags)
    CASES.setdefault(name.lower(), []).append(case)


def _add_dense_layers():
    # type: () -> None
    _add("Dense", VECTOR, 3)
    _add("Dense", STEPS, 3)
    for name in ("l1", "l2"):
        _add("Dense", VECTOR, 3, kernel_regularizer=name, activity_regularizer=name)
    _add("ActivityRegularization", VECTOR, 0.1, 0.2)
    _add("Highway", VECTOR)
    _add("MaxoutDense", VECTOR, 3)
    _add("Embedding", (4,), WORDS, 3)
    for (
        name
    ) in "softmax elu selu softplus softsign relu tanh sigmoid hard_sigmoid exponential linear".split():  # noqa: SIM905
        _add("Activation", VECTOR, name)
    for shape in (STEPS, IMAGE):
        _add("Activation", shape, "softmax")
        _add("Softmax", shape, axis=1)
    for name in ("LeakyReLU", "ELU", "ThresholdedReLU"):
        _add(name, VECTOR, 0.3)
    _add("ReLU", VECTOR, max_value=0.5)
    _add("ReLU", VECTOR, max_value=0.5, negative_slope=0.1, threshold=0.2)
    _add("PReLU", IMAGE, shared_axes=[1, 2])
    _add("Flatten", IMAGE)
    _add("Flatten", IMAGE, **_FIRST)
    _add("Reshape", IMAGE, (-1, 9))
    _add("Permute", IMAGE, (3, 1, 2))
    _add("RepeatVector", VECTOR, 3)
    _add("Masking", STEPS)
    for function in ("times_mean", "l2_normalize"):
        _add("Lambda", STEPS, function)


def _add_layers_that_know_of_training():
    # type: () -> None
    names = ("Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout", "SpatialDropout1D")
    noisy = [(name, (2, 64)) for name in names]
    for name, shape in noisy + [("SpatialDropout2D", (2, 1, 64)), ("SpatialDropout3D", (2, 1, 1, 64))]:
        _add(name, shape, 0.3, training=True, noisy=True)
        _add(name, shape, 0.3)
    for training in (True, False):
        for one, axis in ((IMAGE, -1), (IMAGE, 1), (VECTOR, -1), (STEPS, -1)):
            _add("BatchNormalization", one, axis=axis, momentum=0.5, training=training, main=axis == 1)
        _add("BatchNormalization", IMAGE, epsilon=0.3, momentum=0.5, training=training)
        _add("BatchNormalization", IMAGE, center=False, scale=False, momentum=0.5, training=training)


def _add_windows(rank, shape, layout):
    # type: (str, Any, Dict[str, str]) -> None
    for kind in ("Max", "Average"):
        _add("Global%sPooling%s" % (kind, rank), shape, **layout)
        for size, strides, padding in ((2, 2, "valid"), (2, 2, "same"), (3, 2, "same"), (3, 1, "same")):
            main = bool(layout) and (size, strides) == (3, 2)
            _add("%sPooling%s" % (kind, rank), shape, size, strides, padding, main=main, **layout)
    names = ["Conv" + rank]
    names += [] if rank == "1D" else ["Conv%sTranspose" % rank]
    names += [] if rank == "3D" else ["SeparableConv" + rank]
    for size, strides, padding in ((2, 1, "valid"), (2, 1, "same"), (3, 2, "same"), (2, 2, "same")):
        main = bool(layout) and size == 3
        for name in names:
            _add(name, shape, 2, size, strides=strides, padding=padding, main=main, **layout)
        if rank == "2D":
            _add("DepthwiseConv2D", shape, size, (strides,) * 2, padding, depth_multiplier=2, **layout)
    _add("Conv" + rank, shape, 2, 2, dilation_rate=2, padding="same", main=not layout, **layout)
    if rank != "1D" or not layout:
        _add("UpSampling" + rank, shape, 2, **layout)
        uneven = (1, 0) if rank == "1D" else ((1, 0),) * int(rank[0])
        _add("ZeroPadding" + rank, shape, uneven, **layout)
        _add("Cropping" + rank, shape, uneven, **layout)


def _add_unusual_windows():
    # type: () -> None
    for size, strides in ((2, 1), (4, 1), (4, 2), (5, 1), (5, 2), (3, 3), (5, 3), (4, 4)):
        _add("AveragePooling2D", (8, 9, 2), size, strides, "same")
        _add("MaxPooling2D", (8, 9, 2), size, strides, "same")
        _add("AveragePooling1D", (8, 3), size, strides, "same")
        _add("AveragePooling3D", (8, 9, 5, 2), size, strides, "same")
        _add("Conv2D", (8, 9, 2), 2, size, strides=strides, padding="same")
    _add("Conv2DTranspose", IMAGE, 2, 4, strides=2, padding="same")
    _add("Conv2DTranspose", IMAGE, 2, 3, dilation_rate=2, padding="same")
    _add("SeparableConv2D", IMAGE, 2, 3, dilation_rate=2, padding="same")
    _add("DepthwiseConv2D", IMAGE, 3, dilation_rate=(2, 2), padding="same")
    _add("Conv1D", STEPS, 2, 3, padding="causal")
    _add("SeparableConv2D", IMAGE, 2, 3, depth_multiplier=2)
    _add("UpSampling2D", IMAGE, 2, interpolation="bilinear")
    _add("LocallyConnected1D", STEPS, 2, 2)
    _add("LocallyConnected2D", (3, 4, 2), 2, 2)
    _add("LocallyConnected2D", IMAGE, 2, 2, strides=2, **_FIRST)


def _add_merges():
    # type: () -> None
    for name in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"):
        _add(name, [STEPS, STEPS])
    _add("Add", [STEPS, (4,)])
    _add("Concatenate", [STEPS, STEPS], axis=1)
    for axes in (1, 2):
        _add("Dot", [STEPS, STEPS], axes)
    _add("Dot", [STEPS, STEPS], 2, normalize=True)
    _add("Dot", [VECTOR, VECTOR], 1)
    _add("Dot", [VECTOR, VECTOR], 1, normalize=True)


def _add_recurrent_layers():
    # type: () -> None
    for masked in (False, True):
        for name in ("SimpleRNN", "GRU", "LSTM"):
            _add(name, STEPS, 3, masked=masked)
            for option in ("return_state", "go_backwards", "unroll"):
                _add(name, STEPS, 3, masked=masked, return_sequences=True, **{option: True})
        _add("GRU", STEPS, 3, masked=masked, reset_after=True)
        _add("Bidirectional", STEPS, Layer("LSTM", 3, return_sequences=True), masked=masked)
        _add("RNN", STEPS, [Layer("GRUCell", 3), Layer("GRUCell", 3)], masked=masked)
        _add("RNN", STEPS, [Layer("LSTMCell", 3), Layer("LSTMCell", 2)], masked=masked)
        _add("TimeDistributed", STEPS, Layer("Dense", 3), masked=masked)
        _add("GlobalAveragePooling1D", STEPS, masked=masked)
    _add("LSTM", STEPS, 3, implementation=2)
    _add("ConvLSTM2D", VOLUME, 2, 3, padding="same", return_sequences=True)
    for name in ("CuDNNLSTM", "CuDNNGRU"):
        _add(name, STEPS, 3)
        _add(name, STEPS, 3, return_sequences=True, return_state=True)
        _add(name, STEPS, 3, return_sequences=True, go_backwards=True)


_add_dense_layers()
_add_layers_that_know_of_training()
for _rank, _shape in (("1D", STEPS), ("2D", IMAGE), ("3D", VOLUME)):
    _add_windows(_rank, _shape, {})
    _add_windows(_rank, _shape, _FIRST)
_add_unusual_windows()
_add_merges()
_add_recurrent_layers()
