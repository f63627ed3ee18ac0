"""Runs BuildKit for one image, while its packages download."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from dlstrata.build import budget, context, kept_layers, turns, usage
from dlstrata.build.marks import DRAFT, LAYERS_LABEL
from dlstrata.build.plan import Plan
from dlstrata.build.prefetch import DamagedFile, Prefetcher
from dlstrata.downloads.store import Store
from dlstrata.engine import Engine
from dlstrata.progress import Progress

_NO_IMAGE = "--output=type=cacheonly"


@dataclass(frozen=True)
class BuildKitBuild:
    engine: Engine
    plan: Plan  # Its packages are those that this build needs.
    store: Store
    texts: Mapping[str, bytes]
    flags: Callable[[Path], list[str]]  # For every run of BuildKit, given the context's folder.
    image_flags: Sequence[str]  # For the run that makes the image.
    start_early: bool
    keep_as: str | None  # The key under which the stack's layers are to be kept.
    progress: Progress
    log: Callable[[str], None]

    def run(self, tag: str, check_first: bool) -> None:
        try:
            self._attempt(tag, check_first)
        except DamagedFile:
            self._attempt(tag, check_first=True)

    def _attempt(self, tag: str, check_first: bool) -> None:
        with (
            context.staged(self.texts) as folder,
            Prefetcher(self.plan, self.store, folder, self.start_early) as prefetcher,
        ):
            flags = self.flags(folder)
            for stage in prefetcher.early_stages():
                self.log(f"Building the {stage.removeprefix('chosen-')} stage while the rest downloads")
                with turns.taken(self.engine, self.progress):
                    self.engine.build(folder, [*flags, f"--target={stage}", _NO_IMAGE], self.log, load=False)

            def show(line: str) -> None:
                self.log(line)
                prefetcher.poll()

            def build_as(name: str, on_output: Callable[[str], None]) -> None:
                self.log(f"Building {tag}")
                with turns.taken(self.engine, self.progress):
                    self.engine.build(folder, [*flags, *self.image_flags, f"--tag={name}"], on_output)

            if check_first:
                prefetcher.add_checked()
                build_as(tag, self.log)
            else:
                with _drafted(self.engine, tag) as draft, prefetcher.added_while_checking():
                    build_as(draft, show)
            if self.keep_as:
                self._keep_layers(folder, flags, self.keep_as)

    def _keep_layers(self, folder: Path, flags: list[str], key: str) -> None:
        """Both runs find every step in the cache."""
        self.log("Keeping the stack's layers, and removing their copies from the build cache")
        kept = [f"--target={kept_layers.STAGE}", f"--tag={kept_layers.tag(key)}"]
        with turns.taken(self.engine, self.progress):
            self.engine.build(folder, [*flags, *kept, f"--label={LAYERS_LABEL}={key}"], _ignore)
            # The engine's copy of the context keeps only the files that the last run read.
            self.engine.build(folder, [*flags, "--target=python", _NO_IMAGE], _ignore, load=False)
            with budget.never_failing(self.progress):
                kept_layers.drop_stages(self.engine, self.plan)


def _ignore(line: str) -> None:
    pass


@contextmanager
def _drafted(engine: Engine, tag: str) -> Iterator[str]:
    """Yield a temporary tag to build under. The image gets `tag` only if the block succeeds."""
    draft = f"{DRAFT}:{uuid4().hex[:12]}"
    usage.hold(engine, draft)
    try:
        yield draft
        if image := engine.image(draft):
            engine.tag(image, tag)
    finally:
        engine.remove_image(draft)
