"""Removes what a run of the tests has added to the engine and to the download store."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dlstrata import paths
from dlstrata.build import base_image, build_cache
from dlstrata.build.marks import KEPT
from dlstrata.engine import CACHE_LABEL, Engine, connect


@contextmanager
def removed(room: float) -> Iterator[None]:
    """The stacks' images, the build cache and the downloads stay if `room` bytes are free at the end."""
    with connect() as engine:
        images, volumes = _images(engine), set(engine.volumes(CACHE_LABEL))
        records = {record["ID"] for record in engine.build_cache()}
    paths.cache().mkdir(parents=True, exist_ok=True)
    stored = _stored()
    try:
        yield
    finally:
        everything = shutil.disk_usage(paths.cache()).free < room
        with connect() as engine:
            for name in set(engine.volumes(CACHE_LABEL)) - volumes:
                engine.remove_volume(name)
            for name in (name for name in _images(engine) if name not in images):
                if everything or not name.startswith(("dlstrata:cuda", "dlstrata:onnx", KEPT)):
                    engine.remove_image(name)
            if everything:
                if added := sorted({record["ID"] for record in engine.build_cache()} - records):
                    engine.prune_build_cache(added)
                build_cache.prune_contexts(engine)
        for path in _stored() - stored if everything else ():
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _images(engine: Engine) -> list[str]:
    """Return the names of dlstrata's images, the newest first, since it may lie on an older one."""
    found = engine.images("dlstrata.tag")
    names = [
        name
        for image in found
        for name in image.tags or [image.id]
        if name.startswith(("dlstrata", "sha256:"))
    ]
    return [*names, *engine.tags(f"{KEPT}:*"), *engine.tags(base_image.BUNDLED + "*")]


def _stored() -> set[Path]:
    return {path for folder in ("downloads", "projects") for path in (paths.cache() / folder).glob("*")}
