"""Adds the packages to the build context, so that the engine can work while they download."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dlstrata.build import context
from dlstrata.build.plan import Plan
from dlstrata.downloads.store import Store
from dlstrata.errors import Failed
from dlstrata.stacks.lockfile import Package

# Stage -> the layer whose packages it installs. These hold a tenth of the bytes, but take long to build.
_EARLY = {"python": "python", "compiler": "compiler", "keras": "keras", "chosen-theano-cache": "theano"}


class DamagedFile(Exception):
    """A stored file was damaged. It was downloaded again, but the context may hold the damaged copy."""


class Prefetcher:
    def __init__(self, plan: Plan, store: Store, folder: Path, start_early: bool) -> None:
        self._plan, self._store, self._folder = plan, store, folder
        packages = sorted(plan.packages.values(), key=lambda p: -p.size)
        self._held = [(p, stamp) for p in packages if (stamp := store.stamp(p))]
        held = {p.sha256 for p, _ in self._held}
        self._new = [p for p in packages if p.sha256 not in held]
        # A partial context makes the engine drop its copy of the last one, which only pays if most is new.
        mostly_new = 2 * sum(p.size for p in self._new) >= sum(p.size for p in packages)
        self._early = {
            stage: members
            for stage, layer in _EARLY.items()
            if start_early and mostly_new and (members := self._of(layer))
        }

    def __enter__(self) -> "Prefetcher":
        early = [p for members in self._early.values() for p in members.values()]
        first = [self._plan.installer, *early, *self._new]
        self._running = self._store.fetching(self._plan.packages.values(), first)
        self._fetching = self._running.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.__exit__(None, None, None)

    def early_stages(self) -> Iterator[str]:
        """Yield each early stage once its packages are in the context, until the downloads finish."""
        for stage, members in self._early.items():
            self._fetching.wait([self._plan.installer, *members.values()])
            if self._fetching.done:
                return
            self._add(members)
            yield stage

    def add_checked(self) -> None:
        self._fetching.wait()
        self._add(self._plan.packages)

    @contextmanager
    def added_while_checking(self) -> Iterator[None]:
        """Add the packages at once, and check the stored ones during the block.

        Raise DamagedFile if one fails.
        """
        self._fetching.wait([self._plan.installer, *self._new])
        try:
            self._add(self._plan.packages)
            yield
        except (Failed, FileNotFoundError):
            self._confirm()
            raise
        self._confirm()

    def poll(self) -> None:
        """Stop the build early if a stored file failed its checksum."""
        if self._held and self._fetching.done:
            self._confirm()

    def _confirm(self) -> None:
        self._fetching.wait()
        # Stamps are compared, since another build may have replaced the damaged file.
        if any(self._store.stamp(package) != stamp for package, stamp in self._held):
            raise DamagedFile
        self._held = []

    def _of(self, layer: str) -> dict[str, Package]:
        return {path: p for path, p in self._plan.packages.items() if path.startswith(f"files/{layer}/")}

    def _add(self, packages: dict[str, Package]) -> None:
        context.add(self._folder, packages, self._plan.installer, self._store)
