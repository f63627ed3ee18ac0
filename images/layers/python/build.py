"""Finishes the layer that install.sh began."""

import os
import sys

from ..common import tree
from ..common.layer import LISTINGS, Layer

if __name__ == "__main__":
    with open(sys.argv[2]) as listing:
        layer = Layer(sys.argv[1], before=set(listing.read().splitlines()))
    layer.install_wheels()
    layer.adjust()
    os.mkdir(LISTINGS)
    tree.export(layer.before)
