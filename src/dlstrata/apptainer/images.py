"""Apptainer images that dlstrata built: files that `export` wrote, and those pulled from a registry."""

import hashlib
import os
import re
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from dlstrata import files, sharing
from dlstrata.apptainer import program, scratch, sif
from dlstrata.errors import BadInput
from dlstrata.progress import Progress

_LABELS = "/.singularity.d/labels.json"
_ABSENT = re.compile(r"cat: (no matches|.* is (not a |a directory)|.* failed to resolve)")


@dataclass(frozen=True)
class ImageFile:
    path: Path  # It is absolute, and leads through no link.
    name: str  # What to show.
    id: str  # The file's SHA-256.
    labels: Mapping[str, str]
    offset: int = 0  # Where its filesystem starts.
    progress: Progress = field(default_factory=Progress, compare=False, repr=False)

    def read(self, path: str) -> bytes | None:
        """Return a file of the image, or None if it has no such file."""

        def extract() -> bytes:
            tool = program.unsquashfs(self.progress)
            command = [str(tool), "-offset", str(self.offset), "-no-wildcards", "-cat", str(self.path)]
            done = subprocess.run([*command, "/" + path.lstrip("/")], capture_output=True)
            said = done.stderr.decode(errors="replace").strip()
            if done.returncode and not _ABSENT.match(said):
                raise BadInput(f"{self.name} is damaged ({said.partition(chr(10))[0]}). {sif.AGAIN}")
            return b"-" if done.returncode else b"+" + done.stdout

        found = _remembered(f"{self.id} {path}", extract)
        return found[1:] if found.startswith(b"+") else None


def names_a_file(reference: str) -> bool:
    if reference.startswith("docker://"):
        return False
    is_a_path = reference.lower().endswith(".sif") or reference.startswith(("/", ".", "~"))
    return is_a_path or os.path.lexists(reference)


def provide(reference: str, progress: Progress) -> ImageFile:
    """Return the image in a file, or the store's copy of one in a registry."""
    if names_a_file(reference):
        return _opened(os.path.expanduser(reference), reference, progress)  # noqa: PTH111 - It never raises.
    from dlstrata.apptainer import pull  # It is slow to import.

    return _opened(str(pull.provide(reference, progress)), reference.removeprefix("docker://"), progress)


def _opened(given: str, name: str, progress: Progress) -> ImageFile:
    if not os.path.isfile(given):  # noqa: PTH113 - It never raises.
        problem = "is not a file" if os.path.exists(given) else "does not exist"  # noqa: PTH110
        raise BadInput(f"The image {name} {problem}. Name a .sif that `invoke export` wrote.")
    path = Path(given).resolve()
    contents = sif.contents(path)
    image = ImageFile(path, name, "", contents.labels or {}, contents.offset, progress)
    if contents.labels is None:
        image = replace(image, id=_sha256(path))
        with suppress(ValueError, TypeError):
            image = replace(image, labels=dict(files.parse_json(files.decode(image.read(_LABELS) or b"{}"))))
    if "dlstrata.stack" not in image.labels:
        raise BadInput(
            f"{name} was not built by dlstrata. Write an image with: invoke export --output NAME.sif"
        )
    return replace(image, id=_sha256(path))


def _sha256(path: Path) -> str:
    """A file is read in full only once. Nothing can change its content and leave its ctime."""

    def compute() -> bytes:
        from dlstrata.downloads.store import sha256_of

        with files.reading(path):
            return sha256_of(path).encode()

    found = path.stat()
    return _remembered(
        f"{path} {found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}", compute
    ).decode()


def _remembered(question: str, compute: Callable[[], bytes]) -> bytes:
    path = sharing.own(scratch.store() / "known-1") / hashlib.sha256(os.fsencode(question)).hexdigest()
    with suppress(OSError):
        if answer := path.read_bytes():
            return answer
    answer = compute()
    with suppress(OSError):  # The store may be full or read-only.
        sharing.folder(path.parent)
        with files.draft(path) as unfinished:
            unfinished.write_bytes(answer)
    return answer
