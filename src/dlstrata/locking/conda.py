"""Solves conda requirements with rattler."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler import exceptions

from dlstrata.downloads import mirrors
from dlstrata.errors import BadInput, Unavailable
from dlstrata.stacks.lockfile import Package
from dlstrata.stacks.schema import Stack

_T = TypeVar("_T")
_SUBDIRS = (rattler.Subdir("linux-64"), rattler.Subdir("noarch"))


def solve(
    stack: Stack, wanted: list[str], preferred: Iterable[Package], cache: Path
) -> tuple[list[Package], dict[str, set[str]]]:
    """Returns the packages by name, and name -> dependencies."""
    try:
        with _channel() as channel:
            records = _run(_solve(stack, wanted, list(preferred), channel, cache))
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        raise BadInput(f"The conda packages of {stack.name} do not resolve. Change a pin:\n{error}") from None
    needs = {r.name.normalized: {_name(spec) for spec in r.depends} for r in records}
    return sorted(map(_package, records), key=lambda package: package.name), needs


def newest(name: str, cache: Path) -> Package:
    """Return the newest version of a package for this machine, without its dependencies."""
    found = _newest(name, [rattler.Subdir.current()], cache)
    if not found:
        raise Unavailable(f"{mirrors.CHANNEL} has no {name} for this machine. Install it another way.")
    return found


def pick(stack: Stack, spec: str, cache: Path) -> Package:
    """Return the newest matching package for the image, without its dependencies."""
    with suppress(exceptions.InvalidMatchSpecError):
        if found := _newest(spec, _SUBDIRS, cache):
            return found
    raise BadInput(f"{mirrors.CHANNEL} has no {spec}. Check its name and version in {stack.name}.")


def _newest(spec: str, subdirs: Iterable[rattler.Subdir], cache: Path) -> Package | None:
    with _channel() as channel:
        found = _run(_gateway(cache).query([channel], subdirs, [rattler.MatchSpec(spec)], recursive=False))
    records = [record for records in found for record in records]
    return _package(max(records, key=lambda r: (r.version, r.build_number))) if records else None


def _gateway(cache: Path) -> rattler.Gateway:
    return rattler.Gateway(cache_dir=cache / "repodata")


def _package(record: rattler.RepoDataRecord) -> Package:
    return Package(
        name=record.name.normalized,
        version=str(record.version),
        source="conda",
        channel=f"{mirrors.CHANNEL}/{record.subdir}",
        file=record.file_name,
        size=record.size or 0,
        sha256=(record.sha256 or b"").hex(),
        license=record.license,
    )


def _name(spec: str) -> str:
    return str(rattler.MatchSpec(spec).name.normalized)


async def _solve(
    stack: Stack, wanted: list[str], preferred: list[Package], channel: rattler.Channel, cache: Path
) -> list[rattler.RepoDataRecord]:
    gateway, channels = _gateway(cache), [channel]
    files = {package.file for package in preferred}
    known = await gateway.query(channels, _SUBDIRS, [p.name for p in preferred], recursive=False)
    # These describe the machine that runs the image, which may not be the one that locks it.
    system = {"__unix": "0", "__linux": "3.10", "__glibc": stack.glibc, "__cuda": stack.cuda}
    return await rattler.solve(
        channels,
        [rattler.MatchSpec(spec) for spec in wanted],
        gateway=gateway,
        platforms=_SUBDIRS,
        locked_packages=[record for records in known for record in records if record.file_name in files],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(n), rattler.Version(v), rattler.BuildString("0")
            )
            for n, v in system.items()
        ],
    )


@contextmanager
def _channel() -> Iterator[rattler.Channel]:
    source = mirrors.conda()
    # rattler takes its proxy and CA from the environment only.
    before, settings = dict(os.environ), source.environment()
    os.environ.update(settings)
    try:
        yield rattler.Channel(source.url)
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        raise Unavailable(
            f"Cannot read the conda channel: {error}. Check the network and {source.setting}."
        ) from None
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


def _run(work: Coroutine[Any, Any, _T]) -> _T:
    before = _native_threads()
    try:
        return asyncio.run(work)
    finally:
        # rattler answers from a thread of its own. Python aborts if it exits while that thread runs its code.
        while _native_threads() - before:
            time.sleep(0.001)


def _native_threads() -> set[int]:
    """Return the threads that are running Python code, but that Python did not start."""
    return sys._current_frames().keys() - {thread.ident for thread in threading.enumerate()}
