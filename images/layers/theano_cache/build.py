"""Theano's compile cache for the CPU."""

import shutil
import sys

from ..common import package, tree
from . import modules


def main(folder: str, runtime: str) -> None:
    package.install(runtime)
    shutil.copy(folder + "/manifest.json", "/opt/dlstrata")
    modules.warm("theano-cpu")
    before = tree.listing()
    modules.keep("/opt/dlstrata/theano-cache")
    tree.export(before)


if __name__ == "__main__":
    main(*sys.argv[1:])
