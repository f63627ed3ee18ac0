"""Warms Theano's compile cache by running the checks and the convnet, and keeps what they compiled."""

import glob
import hashlib
import os
import shutil
import sys

from ..common import package, tree
from ..common.shell import run

_SHIPPED = "/opt/dlstrata/theano-cache"
_SCRATCH = "/tmp/warm"


def main(folder: str, runtime: str) -> None:
    package.install(runtime)
    shutil.copy(folder + "/manifest.json", "/opt/dlstrata")
    os.mkdir(_SCRATCH)
    env = dict(os.environ, DLSTRATA_MODE="theano-cpu", DLSTRATA_CACHE=_SCRATCH)
    run(tree.PYTHON, "-m", "dlstrata_runtime.selftest.warm_cache", env=env)

    before = tree.listing()
    (compiled,) = glob.glob(_SCRATCH + "/*/theano-*/0")
    for module in glob.glob(compiled + "/*/*.so"):
        entry = os.path.dirname(module)
        if os.path.exists(entry + "/key.pkl") or entry.endswith("_ext") or entry.endswith("scan_perform"):
            target = os.path.join(_SHIPPED, os.path.basename(entry))
            shutil.copytree(entry, target, ignore=shutil.ignore_patterns("*.cpp", "*.pyc", "__pycache__"))
    modules = sorted(glob.glob(_SHIPPED + "/*/*.so"))
    run("x86_64-conda-linux-gnu-strip", "--strip-unneeded", *modules)
    # A cache volume links to these modules, so each image needs its own folder there. This id names it.
    tree.write(_SHIPPED + "/id", hashlib.sha256("\n".join(modules).encode()).hexdigest()[:12])
    tree.export(before)


if __name__ == "__main__":
    main(*sys.argv[1:])
