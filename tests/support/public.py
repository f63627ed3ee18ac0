"""A public project that trains in seconds from a seed: Seppo Enarvi's TheanoLM (Apache License 2.0)."""

import re
import shlex

from dlstrata import paths
from dlstrata.downloads.store import Store
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package
from support.cli import command

_RELEASE = Package(
    name="theanolm",
    version="1.3.2",
    source="pypi",
    file="TheanoLM-1.3.2.tar.gz",
    size=231626,
    sha256="bcb6ba49b285c7f02a5f3f54176066410f382d71321fd4c0ed32cb9cc4ea6e7b",
)


def theanolm(folder):
    """Unpack the project into a folder, and return its top. Its files keep their dates."""
    store = Store(paths.cache(), Progress())
    store.fetch([_RELEASE])
    command("tar", "--no-same-owner", "-xzf", store.path(_RELEASE), "-C", folder).expect(0)
    return folder / _RELEASE.file.removesuffix(".tar.gz")


def training(seed):
    """Return the command that trains its LSTM on its own manual. It writes model.h5, or goes on from one."""
    data = "--training-set docs/usage.rst docs/about.rst --validation-file README.rst --batch-size 8"
    length = "--stopping-criterion epoch-count --max-epochs 1 --validation-frequency 1"
    return [*shlex.split(f"python bin/theanolm train model.h5 {data} {length} --random-seed"), str(seed)]


def perplexity(output):
    """Return the result with all of its digits. The model's file differs each time, by HDF5's timestamps."""
    (found,) = re.findall(r"Best validation set perplexity: (\S+)", output)
    return float(found)
