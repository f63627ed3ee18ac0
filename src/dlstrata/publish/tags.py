"""Chooses an image's moving tag, so that one project's image does not displace another's."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from dlstrata.build import build, marks
from dlstrata.downloads import git
from dlstrata.engine import Engine, Image
from dlstrata.errors import BadInput
from dlstrata.planning.request import SAVED

_TAG = r"\w[\w.-]{0,114}"  # The immutable tag adds 13 characters, and a registry takes 128.


@dataclass(frozen=True)
class MovingTag:
    name: str
    source: str | None = None  # Stands for what the image was made from, if that is known.
    is_users: bool = False  # The user's own tag moves, whatever it holds.


def given(text: str) -> str:
    if not re.fullmatch(_TAG, text, re.ASCII) or text.startswith("sha256-"):
        raise BadInput(f"--tag {text!r} is not a tag. Give up to 115 letters, digits, dots and dashes.")
    return text


def of_a_project(project: Path, tag: str | None, cpu_only: bool) -> MovingTag:
    """Every clone of a repository gets the same tag, and no other project does."""
    identity = _identity(project)
    name = re.sub(r"\W+", "-", identity.rpartition("/")[2], flags=re.ASCII).strip("-")[:60] or "project"
    return MovingTag(tag or f"{name}-{_hash(identity)[:8]}{'-cpu' * cpu_only}", _hash(identity), bool(tag))


def of_an_image(
    engine: Engine, image: Image, name: str, own_stack: Path | None, tag: str | None
) -> MovingTag:
    """`name` is the image's local name, and `own_stack` the user's stack file that it was built from."""
    if not marks.is_ours(engine, image):
        source = None if name in image.id else _hash(re.sub(r":[^/]*$", "", name))
    else:
        source = _hash(_identity(own_stack.parent) if own_stack else "")
    if tag:
        return MovingTag(tag, source, True)
    is_set_up = image.labels.get(marks.TAG_LABEL, "").startswith((marks.SET_UP, marks.STANDS_ALONE))
    if is_set_up or image.labels.get("dlstrata.stack") == Path(SAVED).stem:
        raise BadInput(
            f"{name} is a project's image, and has no tag of its own. Publish it with --project DIR, "
            "or name its tag with --tag."
        )
    label = image.labels.get(build.VARIANT_LABEL, "")
    if not re.fullmatch(_TAG, label, re.ASCII):
        raise BadInput(f"The image's label {build.VARIANT_LABEL} is not a valid tag. Build it again.")
    return MovingTag(label, source)


def _identity(folder: Path) -> str:
    """A repository is the same over https and ssh."""
    url, _, inside = git.origin(folder).partition(" ")
    address = re.sub(r"^(\w+://)?([^/@]*@)?|(\.git)?/*$", "", url).replace(":", "/").lower()
    return f"{address}/{inside}".rstrip("/") if url else str(folder)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
