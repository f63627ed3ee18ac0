"""Builds one image: lock -> verified files -> plan -> BuildKit or Podman."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dlstrata import paths
from dlstrata.build import base_image, context, dockerfile, kept_layers, podman_build, turns, usage
from dlstrata.build import plan as build_plan
from dlstrata.build.buildkit_build import BuildKitBuild
from dlstrata.build.forecast import Forecast
from dlstrata.build.marks import INPUTS_LABEL, LAYERS_LABEL, TAG_LABEL, is_ours
from dlstrata.downloads.store import Store
from dlstrata.engine import Engine, Image, Podman, StepFailed
from dlstrata.errors import Failed
from dlstrata.locking import local_sources
from dlstrata.progress import Progress
from dlstrata.registry import oci_layout
from dlstrata.stacks.lockfile import Lock
from dlstrata.stacks.variant import Variant

VARIANT_LABEL = "dlstrata.variant"


class SourceFailed(Failed):
    """A source package does not build."""

    def __init__(self, message: str, file: str) -> None:
        super().__init__(message)
        self.file = file


@dataclass(frozen=True)
class Options:
    tag: str | None = None
    os: str | None = None
    offline: bool = False
    no_cache: bool = False
    builder: str | None = None
    cache_from: str | None = None
    cache_to: str | None = None


@dataclass(frozen=True)
class Built:
    stack: str
    tag: str
    id: str
    size: int
    seconds: float
    changed: bool


@dataclass(frozen=True)
class Parent:
    name: str  # The name that the user gave.
    local: str  # Its tag in this engine.
    image: Image


def build(engine: Engine, variant: Variant, lock: Lock, options: Options, progress: Progress) -> Built:
    started = time.monotonic()
    name, image = base_image.provide(engine, variant.base or options.os, options.offline, progress)
    built = build_on(engine, variant, lock, Parent(name, name, image), options, progress)
    return replace(built, seconds=round(time.monotonic() - started, 1))


def build_on(
    engine: Engine, variant: Variant, lock: Lock, parent: Parent, options: Options, progress: Progress
) -> Built:
    started = time.monotonic()
    stack, tag = variant.file.stack, options.tag or variant.tag
    plan = build_plan.make(variant, lock)
    texts = context_texts(variant, plan)
    key = kept_layers.key(variant, plan, parent.image.id)
    labels = plan.labels | {
        LAYERS_LABEL: key,
        "org.opencontainers.image.base.name": parent.name,
        "org.opencontainers.image.base.digest": parent.image.id,
        VARIANT_LABEL: variant.tag.partition(":")[2],
        TAG_LABEL: tag,
    }
    inputs = _fingerprint(texts, labels)
    cache_options = {"cache-from": options.cache_from, "cache-to": options.cache_to}

    def result(image: Image, changed: bool) -> Built:
        usage.hold(engine, image.id)
        return Built(stack.name, tag, image.id, image.size, round(time.monotonic() - started, 1), changed)

    if engine.is_podman:
        podman_build.refuse({"builder": options.builder, **cache_options})
    usage.hold(engine, tag)
    existing = engine.image(tag)
    if existing and not (options.no_cache or options.cache_to) and is_ours(engine, existing, inputs):
        return result(existing, changed=False)
    if variant.base:
        base_image.check_base(engine, parent.local, stack)
    store = _store(variant, plan, options.offline, progress)
    apart = not engine.is_podman and engine.builds_apart(options.builder)
    # Another builder cannot see the engine's images, and an exported cache must hold every step.
    keeps_layers = not (engine.is_podman or apart or options.cache_from or options.cache_to)
    kept = kept_layers.tag(key)
    usage.hold(engine, kept)
    has_layers = keeps_layers and not options.no_cache and engine.image(kept) is not None
    needed = kept_layers.remainder(plan) if has_layers else plan
    forecast = Forecast(needed)

    def log(line: str) -> None:
        progress.output(line)
        forecast.read(line)
        report_time_left(forecast.seconds)

    def flags(folder: Path) -> list[str]:
        under = [f"--build-arg=STACK_IMAGE={kept}"] if has_layers else []
        builder = _builder_flags(engine, parent, plan, options.builder, apart, folder)
        return [*builder, *under, f"--build-arg=INPUTS={inputs}"]

    no_cache = ["--no-cache"] if options.no_cache else []
    lacking = store.lacking([needed.installer, *needed.packages.values()])
    with _naming_the_source(plan), progress.building(tag, lacking) as report_time_left:
        report_time_left(forecast.seconds)
        if isinstance(engine, Podman):
            arguments = {"OS_IMAGE": parent.image.id, "INPUTS": inputs}
            arguments["BUILDER_IMAGE"] = (_shared_builder(engine, plan) or parent.image).id
            with podman_build.staged(engine, plan, store, texts, arguments, labels, progress) as folder:
                log(f"Building {tag} with Podman")
                with turns.taken(engine, progress), podman_build.tidied(engine):
                    engine.build(folder, [f"--tag={tag}", *no_cache], log)
        else:
            image_flags = no_cache + [f"--label={name}={value}" for name, value in labels.items()]
            image_flags += [f"--{name}={value}" for name, value in cache_options.items() if value]
            start_early = not (options.offline or options.no_cache or options.cache_from)
            keep_as = key if keeps_layers and not has_layers else None
            # An exported cache or a separate builder would keep a damaged file, so check all first.
            BuildKitBuild(
                engine, needed, store, texts, flags, image_flags, start_early, keep_as, progress, log
            ).run(tag, check_first=apart or bool(options.cache_to))
    image = engine.image(tag)
    if image is None or image.labels.get(INPUTS_LABEL) != inputs:
        raise Failed(f"The build ended, but {tag} is not in this engine. Use a builder that loads into it.")
    return result(image, changed=True)


def context_texts(
    variant: Variant, plan: build_plan.Plan, standalone: dockerfile.Standalone | None = None
) -> dict[str, bytes]:
    """Return all of the build context but the packages."""
    texts = plan.texts | {"Dockerfile": dockerfile.render(variant, plan, standalone)}
    return context.sources() | {path: text.encode() for path, text in texts.items()}


def fetch(variant: Variant, plan: build_plan.Plan, offline: bool, progress: Progress) -> Store:
    store = _store(variant, plan, offline, progress)
    store.fetch([plan.installer, *plan.packages.values()])
    return store


def _store(variant: Variant, plan: build_plan.Plan, offline: bool, progress: Progress) -> Store:
    store = Store(paths.cache(), progress, offline)
    local_sources.restore(
        variant.file.stack, plan.packages.values(), store, offline, variant.file.public_only
    )
    if not offline and any(package.source == "deb" for package in plan.packages.values()):
        base_image.learn_apt_mirror(progress)
    return store


def _builder_flags(
    engine: Engine, parent: Parent, plan: build_plan.Plan, name: str | None, apart: bool, folder: Path
) -> list[str]:
    flags = [f"--builder={name}"] if name else []
    under = builder = parent.local
    if apart:
        under = builder = "parent"
        with engine.saved(parent.image.id) as saved:
            digest = oci_layout.write_layout(saved, folder.parent / under)
        flags.append(f"--build-context={under}=oci-layout://{folder.parent / under}@{digest}")
    elif _shared_builder(engine, plan):
        builder = base_image.OS_TAG
    return [*flags, f"--build-arg=OS_IMAGE={under}", f"--build-arg=BUILDER_IMAGE={builder}"]


def _shared_builder(engine: Engine, plan: build_plan.Plan) -> Image | None:
    """Only Debian's layer depends on the base, so other builds on different bases can share their steps."""
    return None if any(p.source == "deb" for p in plan.packages.values()) else engine.image(base_image.OS_TAG)


@contextmanager
def _naming_the_source(plan: build_plan.Plan) -> Iterator[None]:
    try:
        yield
    except StepFailed as failure:
        if failure.stage in plan.sources:
            raise SourceFailed(str(failure), plan.sources[failure.stage]) from None
        raise


def _fingerprint(texts: dict[str, bytes], labels: dict[str, str]) -> str:
    """Hash all that goes into the image. The packages are covered by the lock's hash, which is a label."""
    hashes = {path: hashlib.sha256(content).hexdigest() for path, content in texts.items()}
    return hashlib.sha256(json.dumps([hashes, labels], sort_keys=True).encode()).hexdigest()
