"""source.py FOLDER [STACK]: builds the wheel of one source package, with the build needs that its lock gives.

STACK is where the image's Python prefix is mounted, for a package that is built on its PyTorch.
"""

import json
import os
import sys
import tempfile
from typing import Dict, Optional

from ..common import tree
from ..common.layer import PREFIX, site_packages
from ..common.shell import fail, run

WHEEL = "/dlstrata-build/wheel"
_OFFLINE = (
    "--disable-pip-version-check",
    "--no-index",
    "--no-deps",
    "--no-build-isolation",
    "--no-cache-dir",
)


def _environment() -> Dict[str, str]:
    headers = "-I/opt/conda/include -idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu"
    return dict(
        os.environ,
        CPPFLAGS=headers,
        LIBRARY_PATH="/opt/conda/lib:/usr/lib/x86_64-linux-gnu",
        MAKEFLAGS="-j{}".format(len(os.sched_getaffinity(0))),
        SOURCE_DATE_EPOCH="946684800",
        HOME=tempfile.mkdtemp(),
        PYTHONPATH=_tools_in_name_only(),
    )


def _tools_in_name_only() -> str:
    """Return a folder of metadata for tools that a build does without, so that setuptools fetches none."""
    folder = tempfile.mkdtemp()
    for name in ("pypandoc", "sphinx", "pytest", "nose"):
        metadata = "Metadata-Version: 1.0\nName: {}\nVersion: 999\n".format(name)
        tree.write("{}/{}-999.egg-info/PKG-INFO".format(folder, name), metadata)
    return folder


def _build(source: str, env: Dict[str, str]) -> None:
    command = (tree.PYTHON, "-m", "pip", "wheel", *_OFFLINE, "--wheel-dir", WHEEL, source)
    try:
        run(*command, env=env)
    except SystemExit:
        if not os.path.exists("/usr/bin/gcc"):
            raise
        # conda's compiler has an older C library, and so cannot link a program against Debian's libraries.
        run(*command, env=dict(env, PATH="/usr/bin:" + env["PATH"], CPPFLAGS="", LIBRARY_PATH=""))


def _borrow(stack: str) -> None:
    """Let Python find the stack's packages after its own. With no nvcc, an extension is for the CPU."""
    folder = os.path.join(stack, os.path.relpath(site_packages(), PREFIX))
    tree.write(site_packages() + "/dlstrata-stack.pth", folder + "\n")


def main(folder: str, stack: Optional[str] = None) -> None:
    with open(folder + "/source.json", encoding="utf-8") as stream:
        plan = json.load(stream)
    env = _environment()
    if plan["file"].endswith(".tar"):  # A revision from git comes without the tags that these tools read.
        env.update(PBR_VERSION="0", SETUPTOOLS_SCM_PRETEND_VERSION="0")
    try:
        for file in plan["built_with"]:
            run(tree.PYTHON, "-m", "pip", "install", *_OFFLINE, os.path.join(folder, file), env=env)
        if stack:  # Any earlier, pip would try to replace the mounted packages.
            _borrow(stack)
        source = os.path.join(folder, plan["file"])
        _build(source, env)
    except SystemExit:
        raise fail(
            "The source package {} does not build. Its output is above.".format(plan["file"])
        ) from None


if __name__ == "__main__":
    main(*sys.argv[1:])
