"""Installs the runtime package, and hooks it into the stack's Python."""

import shutil

from . import tree
from .layer import site_packages

LIB = "/opt/dlstrata/lib"


def install(source: str) -> None:
    shutil.copytree(source, LIB + "/dlstrata_runtime")
    # A .pth file reaches every Python process, even one started by `docker exec` or --entrypoint.
    hook = "import dlstrata_runtime.hooks; dlstrata_runtime.hooks.install()"
    tree.write(site_packages() + "/dlstrata.pth", "{}\n{}\n".format(LIB, hook))
