"""Removes what dlstrata made, and nothing else."""

import shutil
from dataclasses import dataclass, field

from dlstrata import paths
from dlstrata.build import base_image, build, build_cache
from dlstrata.build.podman_dockerfile import STEP_LABEL
from dlstrata.engine import CACHE_LABEL, CACHE_VOLUME, CONTAINER_LABEL, RESULTS_LABEL, Engine


@dataclass
class Cleaned:
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


def clean(engine: Engine, downloads: bool, dry_run: bool) -> Cleaned:
    done = Cleaned()
    for container in engine.containers():
        name = container["Labels"][CONTAINER_LABEL]
        # A container that was made from a committed one inherits its labels, so the name is checked too.
        if f"/{name}" not in container["Names"] or container["State"] == "running":
            continue
        if RESULTS_LABEL in container["Labels"]:
            done.kept.append(f"container {name}: it may hold the only copy of a run's files")
        else:
            done.removed.append(f"container {name}")
            if not dry_run:
                engine.remove_container(name)

    # Podman keeps each step as an image. Removing a stage's last one removes those before it.
    if stages := engine.images(STEP_LABEL) if engine.is_podman else []:
        done.removed.append(f"{len(stages)} cached build stages")
        for stage in [] if dry_run else stages:
            if reason := engine.remove_image(stage.id):
                done.kept.append(f"image {stage.id}: {reason}")

    for name in _images(engine):
        if reason := None if dry_run else engine.remove_image(name):
            done.kept.append(f"image {name}: {reason}")
        else:
            done.removed.append(f"image {name}")

    for name in engine.volumes(CACHE_LABEL) if downloads else []:
        reason = None if dry_run else engine.remove_volume(name)
        (done.kept if reason else done.removed).append(f"volume {name}" + (f": {reason}" if reason else ""))
    if downloads and engine.has_volume(CACHE_VOLUME):
        done.kept.append(
            f"volume {CACHE_VOLUME}: it may hold results. To remove it: docker volume rm {CACHE_VOLUME}"
        )

    if records := build_cache.steps(engine.build_cache()):
        done.removed.append(f"{len(records)} build cache records")
        if not dry_run:
            engine.prune_build_cache(records)
            build_cache.prune_contexts(engine)

    # Only our own subfolders are removed, since DLSTRATA_CACHE may hold other things.
    for folder in ["repodata", "downloads", "projects", "apptainer"] if downloads else []:
        if (path := paths.cache() / folder).is_dir():
            done.removed.append(f"folder {path}")
            if not dry_run:
                shutil.rmtree(path)
    return done


def _images(engine: Engine) -> list[str]:
    # These come first, since they keep the images under them alive.
    names = engine.tags(build.STANDS_ALONE + "*") + engine.tags(build.SET_UP + "*")
    for image in engine.images(build.INPUTS_LABEL):
        if build.is_ours(engine, image):
            given = image.labels.get(build.TAG_LABEL)
            # A tag that the user added keeps the image alive.
            names += (
                [tag for tag in image.tags if tag in (given, f"{given}:latest")] if image.tags else [image.id]
            )
    names += engine.tags(base_image.BUNDLED + "*") + engine.tags(build.DRAFT + ":*")
    system = engine.image(base_image.OS_TAG)
    if system and base_image.OS_LABEL in system.labels:
        names.append(base_image.OS_TAG)
    return names
