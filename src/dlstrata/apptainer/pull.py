"""Pulls an image from a registry into the store, as a SIF. It needs no engine."""

import base64
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dlstrata import files, sharing
from dlstrata.apptainer import convert, program, scratch
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.progress import Progress
from dlstrata.registry import oci_layout
from dlstrata.registry.repository import Manifest, Repository, TransientError
from dlstrata.registry.retries import retrying
from dlstrata.stacks import variant

_DIGEST = r"sha256:[0-9a-f]{64}"


def provide(reference: str, progress: Progress) -> Path:
    name, version = _parsed(reference)
    if version.startswith("sha256:") and _stored(version).exists():
        return _stored(version)
    # A tag's link leads to the copy that was pulled last.
    link = scratch.store() / "tags" / name / f":{version}"
    repository = Repository(name, insecure=False, login=_login(name.partition("/")[0]))
    repository.expect_to_exist()

    def look_up() -> Manifest:
        repository.open()
        if found := repository.manifest(version):
            return found
        raise BadInput(
            f"{repository.host} has no image {reference}. Use a name that `invoke publish` printed."
        )

    try:
        manifest = look_up() if link.exists() else retrying(look_up, Unavailable, repository, progress)
    except TransientError:
        progress.note(
            f"{repository.host} does not answer, so the copy of {reference} that was pulled last is used."
        )
        return link.resolve()
    if version.startswith("sha256:") and manifest.digest != version:
        raise Failed(f"{repository.host} sent another image than {reference}. Tell its administrator.")
    path = _stored(manifest.digest)
    with sharing.lock(path.with_suffix(".lock")):
        if not path.exists():
            progress.note(f"Pulling {reference}")
            _pull(repository, manifest, path, progress)
        if link.resolve() != path.resolve():
            sharing.folder(link.parent)
            draft = link.with_name(f".{path.stem}")
            draft.unlink(missing_ok=True)
            draft.symlink_to(os.path.relpath(path, link.parent))
            draft.replace(link)
    return path


def _parsed(reference: str) -> tuple[str, str]:
    """Return the repository, and the digest or else the tag."""
    parts = re.fullmatch(
        rf"(?:docker://)?(.*?)(?::(\w[\w.-]{{0,127}}))?(?:@({_DIGEST}))?", reference, re.ASCII
    )
    try:
        if parts:
            return variant.repository(parts[1]), parts[3] or parts[2] or "latest"
    except BadInput:
        pass
    raise BadInput(
        f"{reference} is neither a file nor an image in a registry. Name a .sif that `invoke export` wrote, "
        "or the HOST/NAME:TAG that `invoke publish` printed."
    )


def _stored(digest: str) -> Path:
    return scratch.store() / "images" / f"{digest.replace(':', '-')}.sif"


def _login(host: str) -> dict[str, str]:
    """Return the login that Apptainer has. Without one, Docker's is used."""
    for maker in ("APPTAINER", "SINGULARITY"):
        if password := os.environ.get(f"{maker}_DOCKER_PASSWORD"):
            return {"username": os.environ.get(f"{maker}_DOCKER_USERNAME", ""), "password": password}
        folder = os.environ.get(f"{maker}_CONFIGDIR") or Path.home() / f".{maker.lower()}"
        path = Path(os.environ.get(f"{maker}_AUTH_FILE") or Path(folder, "docker-config.json"))
        with suppress(BadInput, ValueError, LookupError, TypeError, AttributeError):
            for address, entry in files.parse_json(files.read_text(path))["auths"].items():
                if address.rpartition("://")[2].partition("/")[0].removeprefix("index.") == host:
                    user, _, password = base64.b64decode(entry["auth"]).decode().partition(":")
                    return {"username": user, "password": password}
    return {}


def _pull(repository: Repository, manifest: Manifest, path: Path, progress: Progress) -> None:
    program.provide(progress)
    blobs = retrying(partial(_blobs, repository, manifest), Unavailable, repository, progress)
    with scratch.folder(scratch.place()) as folder, scratch.folder(path.parent) as beside:
        held = folder / "layout/blobs/sha256"
        held.mkdir(parents=True)
        described: list[Path] = []
        for digest, size in blobs:
            blob = held / digest.removeprefix("sha256:")
            with progress.transfer(f"layer {blob.name[:12]}", size) as show, convert.filling(folder):
                retrying(partial(repository.download, digest, blob, show), Unavailable, repository, progress)
            if not described:
                _require_ours(repository, blob)
            described.append(blob)
        oci_layout.describe(folder / "layout", described[0], described[1:])
        convert.to_sif(folder / "layout", beside / "image.sif", folder, progress)
        sharing.share(beside / "image.sif")
        (beside / "image.sif").replace(path)


def _blobs(repository: Repository, manifest: Manifest) -> list[tuple[str, int]]:
    """Return the digests and sizes of the image's config and layers."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        fields: dict[str, Any] = manifest.fields
        for member in fields.get("manifests", []):
            is_ours = member.get("platform", {}).get("architecture") == "amd64"
            found = (
                is_ours and re.fullmatch(_DIGEST, member["digest"]) and repository.manifest(member["digest"])
            )
            if found and found.digest == member["digest"]:
                fields = found.fields
                break
        blobs = [(one["digest"], int(one["size"])) for one in (fields["config"], *fields["layers"])]
        if all(re.fullmatch(_DIGEST, digest) for digest, _ in blobs):
            return blobs
    raise _foreign(repository)


def _require_ours(repository: Repository, config: Path) -> None:
    with suppress(ValueError, LookupError, TypeError):
        if files.parse_json(files.read_text(config))["config"]["Labels"]["dlstrata.stack"]:
            return
    raise _foreign(repository)


def _foreign(repository: Repository) -> BadInput:
    return BadInput(
        f"That image of {repository.name} was not built by dlstrata. Name one that `invoke publish` pushed."
    )
