"""A lock: every file of a stack by name, size and hash, and never by address."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import packaging.version
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, Field

from dlstrata.frameworks import BY_PACKAGE, KERAS_BACKENDS
from dlstrata.stacks.features import EXTRA_PACKAGES, SEPARATE
from dlstrata.stacks.schema import Layer, Name, Stack, Version
from dlstrata.validation import Model, matching

FORMAT = 4
_REPORTED = ("keras", "numpy", "scipy", "h5py", "pygpu", "lasagne", *BY_PACKAGE, *EXTRA_PACKAGES)
_PYPI_NAMES = {
    "pytables": "tables",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "tensorflow-base": "tensorflow",
}

Sha256 = Annotated[str, matching(r"[0-9a-fA-F]{64}", "a SHA-256"), AfterValidator(str.lower)]


class DeviceCode(Model):
    """The compute capabilities for which one library holds machine code (SASS) and PTX."""

    sass: list[Version] = []
    ptx: list[Version] = []


class Survey(Model):
    libraries: dict[str, DeviceCode] = {}
    nvrtc: list[Version] = []


class Package(Model):
    name: Name
    version: str
    source: Literal["conda", "pypi", "file", "git", "deb"]
    channel: Annotated[str, matching(r"[\w-]+/[\w-]+", "a channel and its subdir")] | None = None
    folder: Annotated[str, matching(r"pool(/[\w.+-]+)+", "a folder of Debian's pool")] | None = None
    file: Annotated[str, matching(r"\w[\w.+!~-]*", "a file name")]
    size: int = Field(gt=0)
    sha256: Sha256
    license: str | None = None
    # A moved package hides the stack's own version. One for building is not in the image.
    # One that is apart is an added package from conda-forge, and is not in the stack's prefix.
    use: Literal["install", "private", "unpack", "tool", "moved", "build", "apart"] = "install"
    asked: bool = (
        False  # For one that is apart: whether it is wanted itself, and not only by another of those.
    )
    prefix: int = Field(default=0, ge=0)  # For one that is apart: which of their prefixes holds it.
    # Every layer that needs it. An image holds it once, in the lowest of these that was chosen.
    layers: list[str] = []
    needs: list[str] = []
    built_with: list[str] = []  # For a source package: the files to install, in order, before it is built.
    gpu: Survey | None = None

    @property
    def in_main_prefix(self) -> bool:
        return self.use in ("install", "moved") and not {"system", *SEPARATE}.intersection(self.layers)

    @property
    def is_source(self) -> bool:
        return self.source in ("pypi", "git") and not self.file.endswith(".whl")

    @property
    def build(self) -> str | None:
        """Return the build string of a conda package."""
        stem = self.file.removesuffix(".conda").removesuffix(".tar.bz2")
        return stem.rpartition("-")[2] if self.source == "conda" else None

    @property
    def pypi_name(self) -> str:
        return pypi_name(self.name)


def pypi_name(conda_name: str) -> str:
    return canonicalize_name(_PYPI_NAMES.get(conda_name, conda_name))


def conda_names(name: str) -> list[str]:
    """Return the names that conda may have for a PyPI package."""
    renamed = [other for other, same in _PYPI_NAMES.items() if same == name]
    mixed = [
        name.replace("-", "_").replace("_", "-", count) for count in range(3)
    ]  # spacy-model-en_core_web_sm
    return list(dict.fromkeys([name, *mixed, name.replace("-", "."), *renamed]))


def without_device(name: str) -> str:
    """Return `tensorflow` for tensorflow-gpu and tensorflow-cpu, and so on."""
    return name.removesuffix("-gpu").removesuffix("-cpu")


def importable(packages: Iterable[Package]) -> dict[str, Package]:
    """Return the Python packages that an image can import, by their PyPI names."""
    found = [
        p
        for p in packages
        if (p.in_main_prefix or p.use == "apart") and (p.source != "conda" or "python" in p.needs or p.asked)
    ]
    return {
        p.pypi_name: p for p in sorted(found, key=lambda p: (p.use != "apart", p.use == "moved", -p.prefix))
    }


def importable_versions(packages: Iterable[Package]) -> dict[str, str]:
    return {without_device(name): package.version for name, package in importable(packages).items()}


def versions(packages: list[Package], backend: str) -> dict[str, str]:
    """Return the versions that `backend` imports. Private and moved packages take precedence."""
    found = {}
    relevant = (p for p in packages if p.name.startswith(_REPORTED) or p.use == "unpack")
    for package in sorted(relevant, key=lambda p: p.use != "install"):
        name = without_device(package.name)
        visible = package.in_main_prefix or (package.use == "private" and backend in package.layers)
        if visible and name in _REPORTED and BY_PACKAGE.get(name, backend) == backend:
            found[BY_PACKAGE.get(name, name)] = package.version
        if package.use == "unpack" and package.layers == ["bridge"] and backend == "tensorflow":
            found["bridge"] = package.version
    if backend not in KERAS_BACKENDS:
        found.pop("keras", None)
    return found


def format_of(packages: list[Package]) -> Literal[2, 3, 4]:
    """Return the oldest format for a user's lock with these packages, so that more releases can read it."""
    if any(p.use == "apart" or (p.folder or "").startswith("pool/updates/") for p in packages):
        return 4
    return 3 if any(p.source == "deb" or p.use in ("moved", "build") for p in packages) else 2


class Lock(Model):
    format: Literal[1, 2, 3, 4]
    inputs: Sha256
    packages: list[Package] = Field(min_length=1)
    parents: dict[
        Annotated[str, matching(r"[\w./-]+", "a stack's name")], dict[str, Any]
    ] = {}  # From format 2.

    def in_layers(self, layers: Iterable[str]) -> list[Package]:
        """Return the packages of an image that has these layers."""
        chosen = set(layers)
        return [package for package in self.packages if chosen.intersection(package.layers)]

    def dumps(self) -> str:
        """Write JSON with one package on each line, so that a diff shows what moved."""
        rows = ",\n".join("  " + json.dumps(p.model_dump(exclude_defaults=True)) for p in self.packages)
        text = f'{{"format": {self.format}, "inputs": "{self.inputs}", "packages": [\n{rows}\n]'
        if self.parents:
            rows = ",\n".join(f'  "{name}": {json.dumps(table)}' for name, table in self.parents.items())
            text += f', "parents": {{\n{rows}\n}}'
        return text + "}\n"


def stray_package(lock: Lock, stack: Stack) -> str | None:
    """Return the first locked file that the stack does not account for, or whose version is none."""
    wheels = {name for layer in stack.layers.values() for name in layer.wheel_names}
    git = stack.layers.get("packages", Layer()).git

    def fits(package: Package) -> bool:
        if package.use == "unpack":
            layers = (stack.layers[name] for name in package.layers if name in stack.layers)
            is_conda = package.source == "conda"
            if not all(package.name in (one.unpack_conda if is_conda else one.unpack) for one in layers):
                return False
        if package.source == "git":  # Its version becomes part of the address to clone.
            return package.name in git and bool(re.fullmatch("[0-9a-f]{40,64}", package.version))
        if without_device(package.name) in (*_REPORTED, "pandas") and not _is_a_version(package.version):
            return False
        return package.source != "file" or package.file in wheels

    return next((package.file for package in lock.packages if not fits(package)), None)


def missing_package(lock: Lock, stack: Stack) -> str | None:
    """Return a package that the lock lacks, and whose version a project's plan depends on."""
    for backend in stack.backends:
        found = versions(lock.packages, backend).keys() | importable(lock.packages).keys() & {"pandas"}
        needed = [backend, "numpy", *(["pandas"] if "pymc3" in found else [])]
        needed += ["bridge"] if stack.bridged and backend == "tensorflow" else []
        if missing := [name for name in needed if name not in found]:
            return missing[0]
    return None


def _is_a_version(text: str) -> bool:
    try:
        return bool(packaging.version.Version(text))
    except ValueError:
        return False


def assign(lock: Lock, layers: list[str]) -> dict[str, list[Package]]:
    """Give each package to the lowest of `layers` that needs it, so that no file is in two layers."""
    assigned: dict[str, list[Package]] = {name: [] for name in layers}
    for package in lock.packages:
        owner = next((name for name in layers if name in package.layers), None)
        if owner:
            assigned[owner].append(package)
    return assigned
