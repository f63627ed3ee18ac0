"""Installs a project's packages. Those that replace one of the stack's go in a folder that hides it."""

import glob
import json
import os
import sys
import zipfile
from typing import Any, Dict

from ..common import tree
from ..common.layer import Layer, site_packages
from . import conda_only

# It goes after the script's folder and PYTHONPATH, as an installed package would.
_HIDE = "import sys; {folder!r} in sys.path or sys.path.insert(sys.path.index({site!r}), {folder!r})\n"


def main(folder: str) -> None:
    layer = Layer(folder)
    # Wheels are installed where there is only Python, and must still leave NumPy's and Keras's files alone.
    for listing in glob.glob("/dlstrata-build/listings/*"):
        with open(listing, encoding="utf-8") as stream:
            layer.before.update(stream.read().splitlines())
    wheels = {
        file: glob.glob("/dlstrata-build/{}/*.whl".format(stage))[0]
        for file, stage in layer.plan.get("built", {}).items()
    }
    for kind in ("pip", "private"):
        layer.plan[kind] = [wheels.get(file, file) for file in layer.plan[kind]]
    layer.install()
    _record_origins({wheels[file]: origin for file, origin in layer.plan.get("revisions", {}).items()})
    for name, asked in sorted(layer.plan.get("from_conda", {}).items()):
        conda_only.install(folder + "/" + name, asked)
    if "nltk_data" in layer.plan:
        conda_only.trim_nltk_data(layer.plan["nltk_data"])
    if layer.plan["private"]:
        line = _HIDE.format(folder="/opt/dlstrata/private/packages", site=site_packages())
        tree.write(site_packages() + "/00-dlstrata-moved.pth", line)
    tree.export(layer.before)


def _record_origins(origins: Dict[str, Any]) -> None:
    """Have `pip freeze` give a package's commit, since no index has its version."""
    for wheel, origin in origins.items():
        with zipfile.ZipFile(wheel) as archive:
            metadata = next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        folder = os.path.join(site_packages(), os.path.dirname(metadata))
        tree.write(folder + "/direct_url.json", json.dumps(origin))


if __name__ == "__main__":
    main(sys.argv[1])
