"""build.py FOLDER [PREFIX]: builds a layer that needs no steps of its own."""

import sys

from . import tree
from .layer import Layer

if __name__ == "__main__":
    layer = Layer(sys.argv[1])
    layer.install(*sys.argv[2:])
    tree.export(layer.before)
