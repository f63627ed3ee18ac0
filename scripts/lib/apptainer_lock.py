"""Locks the Apptainer that dlstrata installs where there is none: python -m scripts.lib.apptainer_lock"""

import hashlib

from dlstrata import files, paths
from dlstrata.apptainer import program
from dlstrata.locking import conda
from dlstrata.stacks import catalog
from dlstrata.stacks.lockfile import Lock

_WANTED = ["apptainer 1.4.*"]
_GLIBC = "2.17"  # Clusters keep their systems for long, and this is CentOS 7's.


def main() -> None:
    machine = catalog.shipped()[0].stack.model_copy(update={"glibc": _GLIBC})
    packages, _ = conda.solve(machine, _WANTED, [], paths.cache())
    inputs = hashlib.sha256(" ".join([*_WANTED, _GLIBC]).encode()).hexdigest()
    files.write_text(program.LOCK, Lock(format=1, inputs=inputs, packages=packages).dumps())


if __name__ == "__main__":
    main()
