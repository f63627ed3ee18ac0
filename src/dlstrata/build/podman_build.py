"""What a build needs of its own where the engine is Podman, which has no BuildKit."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dlstrata.build import base_image, context, podman_dockerfile
from dlstrata.build.plan import Plan
from dlstrata.downloads.store import Store
from dlstrata.engine import Podman
from dlstrata.errors import BadInput
from dlstrata.progress import Progress

_SLOW_STORE = (
    "warning: Podman stores images with vfs, so no step of a build is cached, and each run copies the whole "
    'image. To use overlay, see "Podman" in docs/machines.md.'
)


def refuse(options: Mapping[str, str | None]) -> None:
    """Refuse those of BuildKit's options that were given."""
    if given := [f"--{name}" for name, value in options.items() if value]:
        raise BadInput(
            f"The engine is Podman, and only Docker's BuildKit can honour {' and '.join(given)}. "
            f"Leave {'them' if given[1:] else 'it'} out, or build with Docker."
        )


@contextmanager
def staged(
    engine: Podman,
    plan: Plan,
    store: Store,
    texts: Mapping[str, bytes],
    arguments: Mapping[str, str],
    labels: Mapping[str, str],
    progress: Progress,
) -> Iterator[Path]:
    """Yield the whole context. Each package is checked first, since its step is cached under its hash."""
    if engine.copies_layers:
        progress.note(_SLOW_STORE)
    store.fetch([plan.installer, *plan.packages.values()])
    hashes = {path: hashlib.sha256(content).hexdigest() for path, content in texts.items()}
    hashes |= {path: package.sha256 for path, package in plan.packages.items()}
    hashes[f"tools/{plan.installer.name}"] = plan.installer.sha256
    adapted = podman_dockerfile.adapt(texts["Dockerfile"].decode(), arguments, labels, hashes)
    with context.staged({**texts, "Dockerfile": adapted.encode()}) as folder:
        context.add(folder, plan.packages, plan.installer, store)
        yield folder


@contextmanager
def tidied(engine: Podman) -> Iterator[None]:
    """Remove the containers that an interrupted build leaves, since they keep its images from `clean`."""
    before = engine.build_containers()
    try:
        yield
    except BaseException:
        marks = {base_image.OS_LABEL, podman_dockerfile.STEP_LABEL}
        for container, name in engine.build_containers().items():
            # The user may have begun a build of their own meanwhile, even FROM one of our images.
            image = container not in before and engine.image(name)
            if image and marks & image.labels.keys() and "dlstrata.stack" not in image.labels:
                engine.remove_container(container)
        raise
