"""Installs conda-forge's packages in a prefix of their own, and lets the stack's Python import them."""

import glob
import json
import os
from typing import Dict, List

from ..common import tree
from ..common.layer import PREFIX, site_packages
from ..common.shell import run

# The folder comes last, so that it hides nothing of the stack's.
_PATH = (
    "import os, site; site.addsitedir({folder!r}); [os.environ.setdefault(*pair) for pair in {settings!r}]\n"
)
_PYBEL = '''"""Open Babel's pybel, under the name that it had before version 3."""
import sys
from openbabel import pybel
sys.modules[__name__] = pybel
'''


def install(folder: str, asked: List[str]) -> None:
    prefix = "/opt/dlstrata/private/" + os.path.basename(folder)
    run("sh", "/dlstrata-build/layers/common/conda.sh", folder, prefix)
    _use_the_stacks_python(prefix)
    for path in [prefix + "/include", *glob.glob(prefix + "/lib/*.a")]:  # Boost's alone take 200 MB.
        tree.remove(path)
    site = prefix + site_packages()[len(PREFIX) :]
    line = _PATH.format(folder=site, settings=sorted(_settings(prefix).items()))
    tree.write("{}/zz-dlstrata-{}.pth".format(site_packages(), os.path.basename(folder)), line)
    if os.path.exists(site + "/openbabel/pybel.py") and not os.path.exists(site + "/pybel.py"):
        tree.write(site + "/pybel.py", _PYBEL)
    _link_spacy_models(site, asked)
    _mend_drawing(site + "/rdkit/Chem/Draw/cairoCanvas.py")
    for path in (path for name in asked for path in _files_of(prefix, name)):
        if os.path.dirname(path) == "bin" and not os.path.lexists("/usr/local/" + path):
            tree.link("/usr/local/" + path, os.path.join(prefix, path))


def trim_nltk_data(wanted: List[str]) -> None:
    """Keep only the named parts of 3 GB, and the small ones that those load."""
    kept = {"punkt", "universal_tagset", "words", *wanted}
    for path in glob.glob("/opt/dlstrata/private/conda-*/**/nltk_data/*/*", recursive=True):
        if os.path.splitext(os.path.basename(path))[0] not in kept:
            tree.remove(path)


def _mend_drawing(path: str) -> None:
    """Old RDKit looks up two methods that Pillow 8 removed, although it calls only their successors."""
    if os.path.exists(path):
        with open(path, encoding="utf-8") as stream:
            text = stream.read()
        tree.write(path, text.replace(".tostring)", ".tobytes)").replace(".fromstring)", ".frombytes)"))


def _link_spacy_models(site: str, asked: List[str]) -> None:
    """Give each model its language's name too, as in `spacy.load("en")`. spaCy 3 has no such names."""
    data = site_packages() + "/spacy/data"
    for model in (name[len("spacy-model-") :] for name in asked if name.startswith("spacy-model-")):
        if os.path.isdir(data):
            tree.link(os.path.join(data, model.partition("_")[0]), os.path.join(site, model))


def _files_of(prefix: str, name: str) -> List[str]:
    for path in glob.glob("{}/conda-meta/{}-*.json".format(prefix, name)):
        with open(path, encoding="utf-8") as stream:
            record = json.load(stream)
        if record["name"] == name:
            return list(record["files"])
    return []


def _use_the_stacks_python(prefix: str) -> None:
    """Python was installed only to show the installer where modules go."""
    for path in _files_of(prefix, "python"):
        tree.remove(os.path.join(prefix, path))
        if path.startswith(("bin/python", "lib/libpython")) and os.path.exists(os.path.join(PREFIX, path)):
            tree.link(os.path.join(prefix, path), os.path.join(PREFIX, path))


def _settings(prefix: str) -> Dict[str, str]:
    """Return the folders of data that `conda activate` would name, such as PROJ_LIB."""
    script = 'for file in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$file"; done >/dev/null 2>&1; env'
    lines = run("bash", "-c", script, env={"CONDA_PREFIX": prefix, "PATH": "/usr/bin:/bin"}).splitlines()
    # The first build of NLTK's data has no such script.
    pairs = (line.partition("=") for line in ["NLTK_DATA=" + prefix + "/lib/nltk_data", *lines])
    return {name: path for name, _, path in pairs if path.startswith(prefix + "/") and os.path.isdir(path)}
