"""Builds and verifies CUDA images in which Theano, TensorFlow and CNTK work as Keras backends."""

from dlstrata import released

__version__ = "0.1.0"

released.install()
