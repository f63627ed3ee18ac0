"""Locks the CPU build of each framework in the shipped stacks: python -m scripts.lib.cpu_builds"""

import hashlib

from dlstrata import files
from dlstrata.locking import pypi
from dlstrata.stacks import catalog, cpu_builds
from dlstrata.stacks.lockfile import Lock, without_device


def main() -> None:
    found = {}
    for file in catalog.shipped():
        for package in filter(cpu_builds.needs_cuda, file.lock().packages):
            # Whether TensorFlow's plain name has the GPU code differs from release to release.
            names = ["cntk"] if without_device(package.name) == "cntk" else ["tensorflow-cpu", "tensorflow"]
            name = next(name for name in names if package.version in pypi.releases(file.stack, name))
            found[package.file] = pypi.pick(file.stack, name, f"=={package.version}")
    inputs = hashlib.sha256(" ".join(sorted(found)).encode()).hexdigest()
    packages = [found[name] for name in sorted(found)]
    files.write_text(cpu_builds.PATH, Lock(format=1, inputs=inputs, packages=packages).dumps())


if __name__ == "__main__":
    main()
