"""Podman's images, under the names that they would have in Docker."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dlstrata.engine import logins
from dlstrata.engine.connection import is_loopback
from dlstrata.engine.images import Image, Images
from dlstrata.engine.podman.connection import PodmanConnected

_LOCAL = "localhost/"
_ID = re.compile(r"(sha256:)?[0-9a-f]{12,64}")


def _has_host(name: str) -> bool:
    first, slash, _ = name.partition("/")
    return bool(slash) and (first == "localhost" or "." in first or ":" in first)


def local_name(name: str) -> str:
    """Return the name that `podman build --tag NAME` gives, which no registry serves."""
    return name if _has_host(name) else _LOCAL + name


def _hub_name(name: str) -> str:
    return name if _has_host(name) else f"docker.io/{'' if '/' in name else 'library/'}{name}"


def _with_short_names(tags: list[str]) -> list[str]:
    return [*(tag.removeprefix(_LOCAL) for tag in tags if tag.startswith(_LOCAL)), *tags]


class PodmanImages(PodmanConnected, Images):
    def _full_name(self, reference: str) -> str:
        """Podman would let a short name stand for any registry's image that ends in it."""
        if _ID.fullmatch(reference) or _has_host(reference):
            return reference
        return local_name(reference) if super().image(local_name(reference)) else _hub_name(reference)

    def image(self, reference: str) -> Image | None:
        found = super().image(self._full_name(reference))
        return found and replace(found, tags=_with_short_names(found.tags))

    def tags(self, pattern: str) -> list[str]:
        held = (tag for image in self.api.images() for tag in image.get("RepoTags") or [])
        return [tag.removeprefix(_LOCAL) for tag in held if fnmatchcase(tag, local_name(pattern))]

    def tag(self, image: Image, name: str) -> None:
        super().tag(image, local_name(name))

    def login(self, registry: str) -> dict[str, str]:
        return logins.stored_by_podman(registry)

    def import_root(self, archive: Path, tag: str, label: str) -> None:
        # Podman 4's API drops the tag, and leaves a copy of the archive in /tmp.
        settings = ("--quiet", "--os=linux", "--arch=amd64", f"--change=LABEL {label}")
        self._call(f"Importing {tag} failed", "import", *settings, str(archive), local_name(tag))

    def remove_image(self, reference: str) -> str | None:
        return super().remove_image(self._full_name(reference))

    def _pull_request(self, reference: str, registry: str) -> tuple[str, dict[str, Any]]:
        if not is_loopback(registry):
            return super()._pull_request(_hub_name(reference), registry)
        # Docker allows plain HTTP on loopback. Only Podman's own API can be asked to.
        asked = {"reference": reference, "tlsVerify": "false", "OS": "linux", "Arch": "amd64"}
        return self._libpod("/images/pull"), asked

    def _push_settings(self, registry: str) -> dict[str, str]:
        return {"tlsVerify": "false"} if is_loopback(registry) else {}
