"""Compares versions that hold only numbers, such as CUDA's, a driver's or a compute capability."""

from functools import cache

from packaging.version import Version


@cache
def numeric(version: str) -> tuple[int, ...]:
    return Version(version).release
