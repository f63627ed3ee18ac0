"""Keras and the packages under it, with a list of their files for the layer of a project's packages."""

import sys

from ..common import tree
from ..common.layer import LISTINGS, Layer

if __name__ == "__main__":
    layer = Layer(sys.argv[1])
    layer.install()
    files = [path for path in tree.added(layer.before) if "/__pycache__" not in path]
    tree.write(LISTINGS + "/keras.txt", "\n".join(files) + "\n")
    tree.export(layer.before)
