"""Solves conda requirements with rattler."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any

import rattler
from rattler import exceptions

from dlstrata import sharing
from dlstrata.downloads import mirrors
from dlstrata.downloads.conda_prefix import finish
from dlstrata.ecosystem.conda import WITH_ANY
from dlstrata.errors import BadInput, Unavailable
from dlstrata.stacks.lockfile import Package
from dlstrata.stacks.schema import Stack

_SUBDIRS = (rattler.Subdir("linux-64"), rattler.Subdir("noarch"))


class Unsolvable(BadInput):
    """No set of the channel's packages meets the requirements."""


def solve(
    stack: Stack, wanted: list[str], preferred: Iterable[Package], cache: Path
) -> tuple[list[Package], dict[str, set[str]]]:
    """Returns the packages by name, and name -> dependencies."""
    records = _solved(stack, wanted, preferred, cache, {"__cuda": stack.cuda})
    needs = {r.name.normalized: _needs(r) for r in records}
    return sorted(map(_package, records), key=lambda package: package.name), needs


def solve_beside(
    stack: Stack,
    wanted: list[str],
    present: Mapping[str, Package],
    preferred: Iterable[Package],
    limits: list[str],
    cache: Path,
) -> list[Package]:
    """Return what must be added to the packages that are present. No build that needs a GPU is taken."""
    pins = [_stand_in(name, package) for name, package in present.items()]
    others = [package for package in preferred if package.name not in present]
    loosened = _query([spec for spec in wanted if _name(spec) in WITH_ANY], _SUBDIRS, cache)
    for record in loosened:
        loose = WITH_ANY[record.name.normalized]
        record.depends = [loose if _name(need) == loose else need for need in record.depends]
    wanted = [*wanted, *present]  # A package's `constrains` bind only what is in the solution.
    more = {"pinned_packages": pins, "additional_packages": loosened}
    records = _solved(stack, wanted, others, cache, {}, constraints=limits, **more)
    if unstated := _unstated_boost(records, cache):
        records = _solved(stack, wanted, others, cache, {}, constraints=limits + unstated, **more)
    names = {record.name.normalized for record in records}
    return [
        _package(record).model_copy(update={"needs": sorted(_needs(record) & names)})
        for record in sorted(records, key=lambda record: record.name.normalized)
        if record.name.normalized not in present
    ]


def _unstated_boost(records: Iterable[rattler.RepoDataRecord], cache: Path) -> list[str]:
    """Some old builds ask for any Boost, but load only the one that was the newest on their day."""
    found = []
    for record in records:
        for name in {"boost", "boost-cpp"}.intersection(record.depends) if record.timestamp else ():
            days = releases([name], [], cache)[name]
            earlier = [v for v, day in days.items() if record.timestamp and day <= record.timestamp.date()]
            found += [f"{name} =={version}" for version in earlier[-1:]]
    return found


def releases(names: Iterable[str], python: Iterable[Package], cache: Path) -> dict[str, dict[str, date]]:
    """Return each package's versions that have a build for this Python, oldest first, with their days."""
    pins = {package.name: _stand_in(package.name, package) for package in python}
    found: dict[str, dict[str, date]] = {}
    # A version may have been built long after its release, so later versions and other Pythons count too.
    earliest: dict[str, date] = {}
    for record in sorted(_query(names, _SUBDIRS, cache), key=lambda r: r.version, reverse=True):
        name, day = record.name.normalized, record.timestamp.date() if record.timestamp else date.min
        earliest[name] = min(day, earliest.get(name, day))
        needs = [need for need in record.depends if need.partition(" ")[0] in pins]
        fits = all(rattler.MatchSpec(need).matches(pins[_name(need)]) for need in needs)
        if fits or str(record.version) in found.get(name, ()):
            found.setdefault(name, {})[str(record.version)] = earliest[name]
    return {name: dict(reversed(days.items())) for name, days in sorted(found.items())}


def python_packages(names: Iterable[str], cache: Path) -> set[str]:
    """Return those of the names that the channel has a Python package of."""
    found = set[str]()
    for record in _query(names, _SUBDIRS, cache):
        if record.name.normalized not in found and "python" in _needs(record):
            found.add(record.name.normalized)
    return found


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
    records = _query([spec], subdirs, cache)
    return _package(max(records, key=lambda r: (r.version, r.build_number))) if records else None


@mirrors.retried(mirrors.conda)
def _query(
    specs: Iterable[str], subdirs: Iterable[rattler.Subdir], cache: Path
) -> list[rattler.RepoDataRecord]:
    wanted = [rattler.MatchSpec(spec) for spec in specs]
    with _channel() as channel:
        found = finish(_gateway(cache).query([channel], subdirs, wanted, recursive=False))
    return [record for records in found for record in records]


def _stand_in(name: str, package: Package) -> rattler.RepoDataRecord:
    """Return a record that tells the solver of a package that is there, and needs nothing."""
    version = "0" if package.source == "git" else package.version.replace("-", "_")  # As in 3.2.3-2.
    record = rattler.PackageRecord(name, version, rattler.BuildString(package.build or "0"), 0, "linux-64")
    return rattler.RepoDataRecord(record, f"{name}-0-0.conda", f"file:///{name}-0-0.conda", "file:///")


def _needs(record: rattler.RepoDataRecord) -> set[str]:
    return set(map(_name, record.depends))


def _gateway(cache: Path) -> rattler.Gateway:
    return rattler.Gateway(cache_dir=sharing.own(sharing.folder(cache) / "repodata"))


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


@mirrors.retried(mirrors.conda)
def _solved(
    stack: Stack,
    wanted: list[str],
    preferred: Iterable[Package],
    cache: Path,
    gpu: dict[str, str],
    **more: Any,
) -> list[rattler.RepoDataRecord]:
    # These describe the machine that runs the image, which may not be the one that locks it.
    system = {"__unix": "0", "__linux": "3.10", "__glibc": stack.glibc, **gpu}
    try:
        with _channel() as channel:
            return finish(_solve(system, wanted, list(preferred), channel, cache, **more))
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        raise Unsolvable(
            f"The conda packages of {stack.name} do not resolve. Change a pin:\n{error}"
        ) from None


async def _solve(
    system: dict[str, str],
    wanted: list[str],
    preferred: list[Package],
    channel: rattler.Channel,
    cache: Path,
    **more: Any,
) -> list[rattler.RepoDataRecord]:
    gateway, channels = _gateway(cache), [channel]
    files = {package.file for package in preferred}
    known = await gateway.query(channels, _SUBDIRS, [p.name for p in preferred], recursive=False)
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
        **more,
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
