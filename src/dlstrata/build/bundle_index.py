"""A bundle's index. docs/publishing.md describes the format."""

from typing import Annotated, Literal

from pydantic import Field

from dlstrata.stacks.lockfile import Sha256
from dlstrata.stacks.schema import Name
from dlstrata.validation import Model, matching

FORMAT = 1
INDEX, STACK, LOCK, SYSTEM = "bundle.json", "stack.json", "stack.lock", "os.tar"

MemberName = Annotated[
    str, matching(r"stack\.json|stack\.lock|os\.tar|packages/[0-9a-f]{64}", "a path inside a bundle")
]


class Member(Model):
    size: int = Field(gt=0)
    sha256: Sha256


class Index(Model):
    format: Literal[1]
    dlstrata: Name  # the version that wrote it
    backends: list[Name]
    extras: list[Name]
    os: Annotated[str, matching(r"\w[\w./:@-]*", "an image reference")]
    os_holds_cuda: bool
    members: dict[MemberName, Member]
