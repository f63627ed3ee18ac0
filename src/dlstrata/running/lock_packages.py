"""Locks a project's Python packages. A request that cannot be met is relaxed, so that the run goes on."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import tomli_w
from packaging.version import Version

from dlstrata import files, paths
from dlstrata.downloads import mirrors
from dlstrata.downloads.store import Store
from dlstrata.ecosystem import compatibility
from dlstrata.ecosystem.conda import FROM_CONDA_FORGE
from dlstrata.errors import BadInput, DlstrataError, Failed, Unavailable
from dlstrata.frameworks import VERSIONS
from dlstrata.graphs import reachable
from dlstrata.locking import conda_only, pypi
from dlstrata.locking import lock as locking
from dlstrata.locking.conflicts import Conflict
from dlstrata.planning.plan import Selection, requirement
from dlstrata.progress import Progress
from dlstrata.project.facts import Declared, Evidence
from dlstrata.redaction import without_login
from dlstrata.running import stack_table, unstated_imports
from dlstrata.stacks import loader
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Package, importable_versions, without_device
from dlstrata.versions import exact_pin

_SLOW_TO_COMPILE = 2_000_000  # A source package of more bytes takes minutes, as pandas does.
_IN_THE_STACK = {*VERSIONS, "numpy", "scipy", "h5py"}  # These fall back on the stack's own, if it has them.


@dataclass
class _Record:
    """What was relaxed. It is kept beside the lock, so that the next run need not find it out again."""

    instead: dict[str, str | None] = field(default_factory=dict)  # Package -> its range, or None for none.
    causes: dict[str, str] = field(default_factory=dict)
    unbuildable: list[str] = field(default_factory=list)  # Files.
    unlisted: list[str] = field(default_factory=list)  # The packages of which the index had no file.
    without_extras: dict[str, str] = field(default_factory=dict)  # Package -> the file that does not build.
    unstated: dict[str, str] = field(default_factory=dict)  # Package -> the one that imports it.
    examined: list[str] = field(default_factory=list)  # The files whose imports were read.
    index: str = ""  # The one that was asked.


def lock(
    path: Path, selection: Selection, progress: Progress, unbuildable: str | None
) -> tuple[StackFile, list[Declared]]:
    """Write a stack file and its lock. Return it, and the requests that it holds in the end."""
    record, kept = _Record(), path.with_name("fallbacks.json")
    with suppress(OSError, ValueError, TypeError):
        record = _Record(**json.loads(kept.read_bytes()))
    with pypi.asking_once({text for one in selection.hashed for text in one.hashes}) as answers:
        if record.instead and _is_outdated(record):
            record = _Record(unbuildable=record.unbuildable)
            loader.lock_path_of(path).unlink(missing_ok=True)
        record.unbuildable += [unbuildable] if unbuildable else []
        locker = _Locker(selection, record)
        file = locker.lock(path, progress)
    record.unlisted = sorted({*record.unlisted, *(name for name, found in answers.items() if not found)})
    record.index = _index()
    for name, cause in record.causes.items():
        asked = next((requirement(one) for one in selection.packages if one.name == name), name)
        instead = record.instead[name]
        if instead is None:
            progress.note(f"{asked} {cause}, and is left out. To try it again, name it with --packages.")
        else:
            progress.note(f"{asked} {cause}, and {name}{instead or ' of any version'} takes its place.")
    for name, unbuilt in record.without_extras.items():
        progress.note(f"{name} is taken without its extras, since {unbuilt} does not build.")
    for name in sorted(record.unstated.keys() - record.causes.keys()):
        progress.note(f"Adding {name}, which {record.unstated[name]} imports and does not declare.")
    requests = locker.requests()
    for name in locker.unreachable:  # The network may be back next time.
        del record.instead[name], record.causes[name]
    files.write_text(kept, json.dumps(asdict(record)))
    return file, requests


def _index() -> str:
    return without_login(mirrors.pypi().url)


def _is_outdated(record: _Record) -> bool:
    """Tell whether the index may now have what it lacked. With no network, the earlier outcome stands."""
    with suppress(Unavailable):
        if record.index != _index():
            return any(map(pypi.lists, record.instead))
        return any(map(pypi.lists, record.unlisted))
    return False


class _Locker:
    def __init__(self, selection: Selection, record: _Record) -> None:
        self._selection, self._record = selection, record
        self.unreachable: list[str] = []
        # The packages that are to come from elsewhere than the index, each with its declaration.
        self._sourced = {one.name: one.evidence for one in selection.packages if one.origin} | dict(
            selection.withheld
        )

    def requests(self) -> list[Declared]:
        plain = self._record.without_extras
        asked = {
            one.name: replace(one, extras=()) if one.name in plain else one
            for one in self._selection.packages
        }
        for name, user in self._record.unstated.items():
            asked.setdefault(name, Declared(name, "", Evidence(user, 0, f"imports {name}")))
        for name, range_ in self._record.instead.items():
            one = asked.pop(name, Declared(name, "", Evidence("a dependency", 0, name)))
            asked |= {} if range_ is None else {name: replace(one, specifier=range_)}
        return list(asked.values())

    def lock(self, path: Path, progress: Progress) -> StackFile:
        is_first = True
        while True:
            files.write_text(path, tomli_w.dumps(stack_table.make(self._selection, self.requests())))
            file = stack_table.load(path, self._selection, self._selection.image.file)
            try:
                locking.lock_if_stale(file, progress, announce=is_first)
            except Conflict as conflict:
                self._resolve_conflict(conflict, file)
            except DlstrataError as error:
                if not (error.package and self._may_relax(error.package)):
                    raise
                self._relax(error.package, None, f"cannot be had ({str(error).rstrip('.')})")
                self.unreachable.append(error.package)
            else:
                packages = file.lock().packages
                avoided = (
                    self._avoid_namesake(p, file) or self._avoid_source_build(p, file) for p in packages
                )
                if not (any(avoided) or self._add_unstated(packages, progress)):
                    return file
            is_first = False

    def _add_unstated(self, packages: list[Package], progress: Progress) -> bool:
        """Ask for what the packages import and do not declare. Tell whether to lock again."""
        record, store = self._record, Store(paths.cache(), progress)
        before, unwanted = len(record.unstated), {*self._selection.left_out, *self._sourced}
        for package in filter(unstated_imports.is_readable, packages):
            if package.file not in record.examined:
                record.examined.append(package.file)
                with suppress(BadInput):  # The build says what is wrong with a damaged one.
                    for name in set(unstated_imports.of(package, packages, store)) - unwanted:
                        record.unstated.setdefault(name, package.name)
        return len(record.unstated) > before

    def _may_relax(self, name: str) -> bool:
        # Another version would be a file that the project's hashes do not allow.
        if any(one.name == name for one in self._selection.hashed):
            return False
        return name in self._selection.guessed or all(one.name != name for one in self._selection.packages)

    def _relax(self, name: str, range_: str | None, cause: str) -> None:
        self._record.instead[name] = range_
        self._record.causes.setdefault(name, cause)

    def _resolve_conflict(self, conflict: Conflict, file: StackFile) -> None:
        """Loosen one of the requests behind a conflict. Versions are relaxed before packages are dropped."""
        blamed = [one for one in self.requests() if one.name in conflict.names]
        loose = [one for one in blamed if self._may_relax(one.name)]
        if not loose:
            places = "".join(f"\n  {one.evidence}" for one in blamed)
            raise BadInput(
                f"{conflict}\nAsked for in:{places or ' a dependency'}\n"
                "--packages NAME==VERSION replaces a request, and --without NAME drops it."
            ) from None
        one = min(
            loose,
            key=lambda one: (
                not one.specifier,
                one.name in compatibility.RELEASES,
                one.name not in conflict.direct,
                one.name,
            ),
        )
        cause = f"does not fit {self._selection.image.file.stack.name}"
        pin = exact_pin(one.specifier) if one.name not in self._record.instead else None
        if isinstance(conflict, conda_only.NoSuchBuild) and conflict.name == one.name:
            nearest = conflict.nearest if one.name not in self._record.instead else None
            cause = f"has no build on conda-forge that fits {self._selection.image.file.stack.name}"
        else:
            nearest = pin and self._nearest_wheel(file, one.name, pin)
        if nearest and not (pin and Version(nearest) == Version(pin)):
            self._relax(one.name, f"=={nearest}", cause)
        else:
            held = _IN_THE_STACK.intersection(importable_versions(self._selection.image.file.lock().packages))
            is_loosened = one.specifier and without_device(one.name) not in held
            self._relax(one.name, "" if is_loosened else None, cause)

    def _avoid_namesake(self, package: Package, file: StackFile) -> bool:
        """Do without what would bring the index's package in place of one from another source."""
        is_from_the_index = (package.source, package.use, package.layers) == ("pypi", "install", ["packages"])
        if not (is_from_the_index or package.asked) or package.name not in self._sourced:
            return False
        cause = f"needs {package.name}, which is to come from {self._sourced[package.name]}"
        if not (needing := self._dispensable_users(package, file)):
            why = (
                f" That one {self._record.causes[package.name]}." if package.name in self.unreachable else ""
            )
            cure = f"To take the index's instead: --packages {package.name}"
            raise BadInput(f"The stack or a package {cause}.{why} {cure}")
        for name in needing:
            self._relax(name, None, cause)
            self._record.causes[name] = cause
        self.unreachable += needing if package.name in self.unreachable else []
        return True

    def _dispensable_users(self, package: Package, file: StackFile) -> list[str]:
        """Return the requests that need a package, or none if one of them may not be relaxed."""
        graph = {p.name: set(p.needs) for p in file.lock().packages if p.in_main_prefix}
        needing = [one.name for one in self.requests() if package.name in reachable([one.name], graph)]
        return needing if all(map(self._may_relax, needing)) else []

    def _avoid_source_build(self, package: Package, file: StackFile) -> bool:
        """Do without a source package that fails or takes minutes to build. Tell whether to lock again."""
        if self._take_from_conda(package, file):
            return True
        fails = package.file in self._record.unbuildable
        is_large = package.source == "pypi" and package.is_source and package.size > _SLOW_TO_COMPILE
        if package.layers != ["packages"] or not (fails or is_large):
            return False
        name, is_new = package.name, package.name not in self._record.instead
        if package.source == "pypi" and is_new and self._may_relax(name):
            nearest = self._nearest_wheel(file, name, package.version)
            if nearest and nearest != package.version:
                self._relax(
                    name, f"=={nearest}", "does not build" if fails else "has no wheel for this Python"
                )
                return True
        if fails:
            self._drop_what_needs(package, file)
        return fails

    def _take_from_conda(self, package: Package, file: StackFile) -> bool:
        """Take conda-forge's nearest version, where it lacks the one whose source is locked."""
        name = package.name
        if not (name in FROM_CONDA_FORGE and package.source == "pypi" and package.is_source):
            return False
        if name in self._record.instead or name not in self._selection.guessed or not self._may_relax(name):
            return False
        others = [other for other in file.lock().packages if other.name != name]
        nearest = conda_only.Channel(file.stack, others).nearest(name, f"=={package.version}")
        if nearest:
            self._relax(name, f"=={nearest}", "has no wheel for this Python")
        return bool(nearest)

    def _drop_what_needs(self, package: Package, file: StackFile) -> None:
        if not (needing := self._dispensable_users(package, file)):
            raise Failed(
                f"The source package {package.file} does not build. Ask for another version with --packages, "
                "or add the library whose headers it needs with --system."
            )
        with_extras = {one.name for one in self.requests() if one.extras} - {package.name}
        for name in needing:
            if name in with_extras:  # Only an extra may need it. The next lock shows whether that is so.
                self._record.without_extras[name] = package.file
                continue
            self._relax(
                name,
                None,
                "does not build" if name == package.name else f"needs {package.file}, which does not build",
            )

    def _nearest_wheel(self, file: StackFile, name: str, version: str) -> str | None:
        """Return the first release from this one on that need not be compiled, or else the last before it."""
        releases = pypi.releases(file.stack, name)
        usable = [
            Version(other)
            for other, release in releases.items()
            if not (release.compiles or release.file.is_yanked or Version(other).is_prerelease)
            and release.file.filename not in self._record.unbuildable
        ]
        later = [other for other in usable if other >= Version(version)]
        return str(min(later) if later else max(usable)) if usable else None
