"""Reads versions and their ranges."""

from functools import cache

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version


@cache
def numeric(version: str) -> tuple[int, ...]:
    """Parse a version that holds only numbers, such as CUDA's, a driver's or a compute capability."""
    return Version(version).release


@cache
def exact_pin(specifier: str) -> str | None:
    """Return the version of a range that allows only one."""
    exact = (one.version for one in SpecifierSet(specifier) if one.operator in ("==", "==="))
    return min((version for version in exact if "*" not in version), default=None)


def named_version(bound: Specifier) -> str:
    """Return the version that a bound names. For `==1.2.*` that is 1.2."""
    return bound.version.removesuffix(".*")
