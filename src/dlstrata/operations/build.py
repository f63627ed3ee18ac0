"""Builds one image: lock -> verified files -> plan -> BuildKit."""

import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path

from dlstrata import paths
from dlstrata.adapters.engine import Engine, Image
from dlstrata.adapters.store import Store
from dlstrata.data import plan as planning
from dlstrata.data.lock import Lock
from dlstrata.data.variant import Variant
from dlstrata.errors import Failed
from dlstrata.operations import context, foundation
from dlstrata.progress import Progress

INPUTS_LABEL = "dlstrata.inputs"
TAG_LABEL = "dlstrata.tag"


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


def build(engine: Engine, variant: Variant, lock: Lock, options: Options, progress: Progress) -> Built:
    started = time.monotonic()
    stack, tag = variant.file.stack, options.tag or variant.tag
    plan = planning.make(variant, lock)
    if under := variant.base or options.os:
        parent = foundation.named(engine, under, options.offline, progress)
    else:
        under, parent = foundation.OS_TAG, foundation.default_os(engine, options.offline, progress)

    texts = context.sources() | {path: text.encode() for path, text in plan.texts.items()}
    labels = plan.labels | {
        "org.opencontainers.image.base.name": under,
        "org.opencontainers.image.base.digest": parent.id,
        TAG_LABEL: tag,
    }
    inputs = _fingerprint(texts, plan.arguments, labels)

    def result(image: Image, changed: bool) -> Built:
        return Built(stack.name, tag, image.id, image.size, round(time.monotonic() - started, 1), changed)

    existing = engine.image(tag)
    if existing and not (options.no_cache or options.cache_to) and is_ours(engine, existing, inputs):
        return result(existing, changed=False)
    if variant.base:
        foundation.check_base(engine, variant.base, stack)

    store = Store(paths.cache(), progress, options.offline)
    supplied = {Path(path).name: Path(path) for layer in stack.layers.values() for path in layer.wheels}
    for package in plan.packages.values():
        if package.source == "file":
            store.adopt(package, supplied[package.file])
    store.fetch([plan.installer, *plan.packages.values()])

    # Layers do not depend on what lies under them, so every base can share the default OS's build steps.
    builder = foundation.OS_TAG if engine.image(foundation.OS_TAG) else under
    arguments = plan.arguments | {"OS_IMAGE": under, "BUILDER_IMAGE": builder, "INPUTS": inputs}
    flags = [f"--tag={tag}", *(["--no-cache"] if options.no_cache else [])]
    flags += [f"--build-arg={name}={value}" for name, value in arguments.items()]
    flags += [f"--label={name}={value}" for name, value in labels.items()]
    passed_on = {"builder": options.builder, "cache-from": options.cache_from, "cache-to": options.cache_to}
    flags += [f"--{name}={value}" for name, value in passed_on.items() if value]
    progress.note(f"Building {tag}")
    with context.staged(plan, texts, store) as folder:
        engine.build(folder, flags, progress.output)
    image = engine.image(tag)
    if image is None:
        raise Failed(
            f"The build ended, but this engine has no {tag}. Check that `docker` uses the same engine."
        )
    return result(image, changed=True)


def is_ours(engine: Engine, image: Image, inputs: str | None = None) -> bool:
    """Images built FROM ours inherit its labels, but their history does not end with our last line."""
    mark = inputs or image.labels.get(INPUTS_LABEL)
    return bool(mark) and f"LABEL {INPUTS_LABEL}={mark}" in engine.last_instruction(image)


def _fingerprint(texts: dict[str, bytes], arguments: dict[str, str], labels: dict[str, str]) -> str:
    """Covers all that goes into the image; the packages count through the lock's hash among the labels."""
    hashes = {path: hashlib.sha256(content).hexdigest() for path, content in texts.items()}
    return hashlib.sha256(json.dumps([hashes, arguments, labels], sort_keys=True).encode()).hexdigest()
