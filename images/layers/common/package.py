"""Installs the runtime package, and hooks it into the stack's Python."""

import os
import shutil

from . import tree
from .layer import site_packages

LIB = "/opt/dlstrata/lib"


def install(source: str) -> None:
    shutil.copytree(source, LIB + "/dlstrata_runtime")
    if not os.path.exists(LIB + "/dlstrata_runtime/__init__.py"):
        tree.write(LIB + "/dlstrata_runtime/__init__.py", "")
    # A .pth file reaches every Python process, even one started by `docker exec` or --entrypoint.
    hook = "import dlstrata_runtime.workers.hooks; dlstrata_runtime.workers.hooks.install()"
    tree.write(site_packages() + "/dlstrata.pth", "{}\n{}\n".format(LIB, hook))
