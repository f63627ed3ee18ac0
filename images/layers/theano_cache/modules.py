"""Runs Theano on the usual models, and keeps the modules that it compiled."""

import glob
import hashlib
import os
import shutil

from ..common import tree
from ..common.shell import run

SCRATCH = "/tmp/warm"


def warm(mode: str, **variables: str) -> None:
    os.makedirs(SCRATCH, exist_ok=True)
    env = dict(os.environ, DLSTRATA_MODE=mode, DLSTRATA_CACHE=SCRATCH, **variables)
    run(tree.PYTHON, "-m", "dlstrata_runtime.selftest.warm_cache", env=env)


def keep(shipped: str) -> None:
    (compiled,) = glob.glob(SCRATCH + "/*/theano-*/0")
    unwanted = shutil.ignore_patterns("*.cpp", "*.pyc", "__pycache__")
    for module in glob.glob(compiled + "/*/*.so"):
        entry = os.path.dirname(module)
        if os.path.exists(entry + "/key.pkl") or entry.endswith("_ext") or entry.endswith("scan_perform"):
            # Links are followed, since BuildKit may pair this cache with another build of the CPU's.
            shutil.copytree(entry, os.path.join(shipped, os.path.basename(entry)), ignore=unwanted)
    modules = sorted(glob.glob(shipped + "/*/*.so"))
    run("x86_64-conda-linux-gnu-strip", "--strip-unneeded", *modules)
    # A cache volume links to these modules, so each image needs its own folder there. This id names it.
    tree.write(shipped + "/id", hashlib.sha256("\n".join(modules).encode()).hexdigest()[:12])
    shutil.rmtree(SCRATCH)
