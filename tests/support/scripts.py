"""Small scripts that compute on whichever device their framework has."""

import textwrap

# Each prints 9.0, and runs a kernel if its framework is on a GPU.
SQUARE = {
    "theano": "x = theano.shared(numpy.float32([3])); print(theano.function([], x * x)()[0])",
    "tensorflow": "x = tf.placeholder('float32'); print(tf.Session().run(x * x, {x: 3}))",
    "cntk": "x = cntk.input_variable(1); print((x * x).eval(numpy.float32([[3]]))[0, 0])",
}
IMPORT = {"theano": "import theano", "tensorflow": "import tensorflow as tf", "cntk": "import cntk"}


def square(backend, before="", between=""):
    """A script with lines of its own before the import, and between that and the work."""
    return "\n".join(["import os, numpy", before, IMPORT[backend], textwrap.dedent(between), SQUARE[backend]])


def visible(cards):
    return f"os.environ['CUDA_VISIBLE_DEVICES'] = '{cards}'"
