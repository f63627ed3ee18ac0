"""Words the options of `invoke run` that bring another version of Python or of a package."""

import shlex
from functools import cache
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from dlstrata import files
from dlstrata.doctor.explanation import Context
from dlstrata.doctor.rules import pytorch
from dlstrata.ecosystem import api, compatibility

BUILD = "`--setup make` or `--setup 'python setup.py build_ext --inplace'`"
_SECOND = {"keras": "2.3", "tensorflow": "2"}  # The first releases for TensorFlow 2.
_THEANO_2 = "`--stack cuda10.0-cudnn7-py27`"
_TENSORFLOW_2 = "`--stack cuda10.0-cudnn7-py27-tf1`"
_FOR_PYTORCH = {"2.7": "--stack pytorch-py27", "3.6": "--stack pytorch-py36", "3.9": "--stack pytorch-py39"}


@cache
def table() -> dict[str, Any]:
    return files.parse_toml(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def installed(package: str, context: Context) -> Version | None:
    try:
        return Version(context.versions.get(package, ""))
    except InvalidVersion:
        return None


def has(package: str, specifier: str, context: Context) -> bool:
    """Tell whether the run is known to have had a version in this range."""
    version = installed(package, context)
    return version is not None and SpecifierSet(specifier).contains(version, prereleases=True)


def for_python(version: str, context: Context) -> str | None:
    """Return the option for a stack with Python 2.7, 3.6 or 3.9."""
    if pytorch.is_alone(context):
        return f"`{_FOR_PYTORCH[version]}`" if version in _FOR_PYTORCH else None
    uses_theano_alone = "theano" in context.versions and "tensorflow" not in context.versions
    if version == "2.7" and not context.versions.keys() & {"theano", "tensorflow"}:
        return f"{_THEANO_2} for Theano or {_TENSORFLOW_2} for TensorFlow"
    python_2 = _THEANO_2 if uses_theano_alone else _TENSORFLOW_2
    return {"2.7": python_2, "3.6": "`--cuda 10.0`", "3.9": "`--cuda 11.8`"}.get(version)


def is_fixed(package: str, version: str) -> bool:
    """Tell whether a version comes in some other way than by its number."""
    return any(compatibility.fits(version, specifier) for specifier in table()["fixed"].get(package, {}))


def for_package(package: str, version: str, context: Context) -> str | None:
    """Return the options that bring this version, or None if no stack can have it."""
    if package in pytorch.PACKAGES:
        return pytorch.option(package, version, context)
    is_for_pytorch = pytorch.is_alone(context) and package not in (*_SECOND, "theano", "lasagne")
    if is_for_pytorch and is_fixed(package, version):
        return _on_pytorch_py39(package, version)
    for specifier, option in table()["fixed"].get(package, {}).items():
        if SpecifierSet(specifier).contains(version, prereleases=True):
            return str(option) or None
    movable = compatibility.movable(package, "3.6") if package in compatibility.RELEASES else ""
    if not compatibility.fits(version, movable or ""):
        return None
    option = f"--packages {shlex.quote(f'{package}=={version}')}"
    too_new, oldest = (table()[key].get(package) for key in ("python-3-9-from", "python-3-6-before"))
    is_3_9 = has("python", ">=3.9", context)
    if not is_3_9 and too_new and Version(version) >= Version(too_new):
        option = f"{_FOR_PYTORCH['3.9'] if is_for_pytorch else '--cuda 11.8'} {option}"
    elif is_3_9 and (movable or (oldest and Version(version) < Version(oldest))):
        # Of the stacks with Python 3.6, 10.1 has TensorFlow 2, as the run did. Older frameworks need 10.0.
        is_older = package in ("keras", "tensorflow") and Version(version) < Version(_SECOND[package])
        with_keras = f"--cuda {'10.0' if is_older else '10.1'}"
        option = f"{_FOR_PYTORCH['3.6'] if is_for_pytorch else with_keras} {option}"
    return f"`{option}`"


def _on_pytorch_py39(package: str, version: str) -> str | None:
    """Of these packages that stack holds only NumPy, which cannot move there."""
    if package == "numpy":
        return f"`{_FOR_PYTORCH['3.9']}`" if compatibility.fits(version, "==1.23.*") else None
    return f"`{_FOR_PYTORCH['3.9']} --packages {package}=={version}`"


def for_its_day(package: str, context: Context) -> str:
    """Return the cure for when no table says which version the code needs."""
    if package == "theano":
        return "Every stack has Theano 1.0.5, so port that line."
    known = [version for version, day in api.releases(package) if context.day and day <= context.day]
    if (
        known
        and not has(package, f"=={known[-1]}", context)
        and (option := for_package(package, known[-1], context))
    ):
        return f"Try the version of the code's day, with {option}."
    if not context.versions:
        return (
            f"Run it with `invoke run`, which goes by the code's day, or add `--packages {package}==VERSION`."
        )
    day = f", {context.day}" if context.day else ""
    if package in pytorch.PACKAGES:
        return f"Add `--pytorch X.Y`, with PyTorch's release of the code's day{day}."
    return f"Add `--packages {package}==VERSION`, with the version of the code's day{day}."
