"""Builds and verifies CUDA images in which Theano, TensorFlow and CNTK work as Keras backends."""

__version__ = "0.1.0"
