"""Solves conda requirements with rattler."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import rattler
from rattler import exceptions

from dlstrata.adapters import mirrors
from dlstrata.data.lock import Package
from dlstrata.data.stack import Stack
from dlstrata.errors import BadInput, Unavailable

_SUBDIRS = (rattler.Subdir("linux-64"), rattler.Subdir("noarch"))


def solve(
    stack: Stack, wanted: list[str], preferred: Iterable[Package], cache: Path
) -> tuple[list[Package], dict[str, set[str]]]:
    """Returns the packages by name, and name -> dependencies."""
    source = mirrors.conda()
    try:
        with _environment(source.environment()):
            records = asyncio.run(_solve(stack, wanted, list(preferred), source.url, cache))
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        raise BadInput(f"The conda packages of {stack.name} do not resolve. Change a pin:\n{error}") from None
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        raise Unavailable(
            f"Cannot read the conda channel: {mirrors.redact(str(error))}. Check the network and {source.setting}."
        ) from None
    packages = [
        Package(
            name=record.name.normalized,
            version=str(record.version),
            source="conda",
            channel=f"{mirrors.CHANNEL}/{record.subdir}",
            file=record.file_name,
            size=record.size or 0,
            sha256=(record.sha256 or b"").hex(),
            license=record.license,
        )
        for record in records
    ]
    needs = {r.name.normalized: {_name(spec) for spec in r.depends} for r in records}
    return sorted(packages, key=lambda package: package.name), needs


def _name(spec: str) -> str:
    return str(rattler.MatchSpec(spec).name.normalized)


async def _solve(
    stack: Stack, wanted: list[str], preferred: list[Package], url: str, cache: Path
) -> list[rattler.RepoDataRecord]:
    gateway = rattler.Gateway(cache_dir=cache / "repodata")
    channels = [rattler.Channel(url)]
    files = {package.file for package in preferred}
    known = await gateway.query(channels, _SUBDIRS, [p.name for p in preferred], recursive=False)
    # The machine that runs the image, not the one that locks it.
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
def _environment(settings: dict[str, str]) -> Iterator[None]:
    """rattler takes its proxy and CA from the environment only."""
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
