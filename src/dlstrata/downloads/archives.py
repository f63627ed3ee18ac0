"""Takes files out of wheels and conda packages."""

import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.parser import HeaderParser
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dlstrata import files
from dlstrata.downloads.requirements import from_egg_info, from_setup
from dlstrata.errors import BadInput

_DESCRIPTION = re.compile(
    r"[^/]+/(METADATA|PKG-INFO|setup\.(py|cfg)|pyproject\.toml|(?:[^/]+/)?[^/]+\.egg-info/requires\.txt)"
)
_PYTHON = re.compile(r".*\.py")
LARGEST_DESCRIPTION = 2_000_000
_LARGEST_CODE = 30_000_000
_LARGEST_HEADER = 100_000
# What the standard library raises for a damaged archive, besides OSError.
DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, ValueError, RuntimeError, OverflowError),
)


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """Refuse the headers that tarfile would read into memory, whatever their size."""
        if self.size < 0 or self.issparse() or (not self.isfile() and self.size > _LARGEST_HEADER):
            raise ValueError("it has an oversized or sparse entry")
        return super()._proc_member(archive)  # type: ignore[misc]

    def _proc_gnusparse_10(self, *_: object) -> None:
        raise ValueError("it has a sparse entry")


def open_tar(path: Path) -> tarfile.TarFile:
    return tarfile.open(path, tarinfo=_Header)


def extract(archive: Path, filename: str, wanted: Callable[[str], bool], folder: Path) -> None:
    """Write the regular files whose base names are `wanted` directly into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)

    if filename.endswith(".conda"):
        from rattler.package_streaming import extract as extract_conda

        # rattler needs the file's extension, and can only unpack the whole package.
        whole = folder / ".whole"
        whole.mkdir()
        (whole / filename).symlink_to(archive)
        extract_conda(whole / filename, whole / "files")
        for path in (whole / "files").rglob("*"):
            if path.is_file() and not path.is_symlink() and wanted(path.name):
                path.replace(folder / path.name)
        shutil.rmtree(whole)
    else:
        for member, opened in _members(archive):
            name = PurePosixPath(member).name
            if wanted(name) and (source := opened()):
                with source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target, 1 << 20)


def requirements(archive: Path, filename: str) -> list[str]:
    """Return the requirements that a wheel or a source package declares."""
    texts = descriptions(archive, filename)
    stated = (
        HeaderParser().parsestr(texts.get("METADATA") or texts.get("PKG-INFO", "")).get_all("Requires-Dist")
    )
    if stated or filename.endswith(".whl"):
        return [str(line) for line in stated or []]
    if "requires.txt" in texts:
        return list(from_egg_info(texts["requires.txt"]))
    return [text for _, text in from_setup(texts.get("setup.py", ""))]


def descriptions(archive: Path, filename: str) -> dict[str, str]:
    """Return the files in which a package describes itself, by their base names."""
    texts = _texts(archive, filename, _DESCRIPTION, "metadata", LARGEST_DESCRIPTION)
    return {PurePosixPath(name).name: text for name, text in texts.items()}


def python_files(archive: Path, filename: str) -> dict[str, str]:
    return _texts(archive, filename, _PYTHON, "code", _LARGEST_CODE)


def _texts(archive: Path, filename: str, wanted: re.Pattern[str], what: str, largest: int) -> dict[str, str]:
    found, left = {}, largest
    with _readable(filename):
        for name, opened in _members(archive):
            if wanted.fullmatch(name) and (stream := opened()):
                with stream:
                    content = stream.read(left + 1)
                if (left := left - len(content)) < 0:
                    raise ValueError(f"its {what} has over {largest:,} bytes")
                found[name] = files.decode(content)
    return found


def names(archive: Path) -> list[str]:
    """Return the paths of the files in a source package."""
    return [name for name, _ in _members(archive)]


def _members(archive: Path) -> Iterator[tuple[str, Callable[[], IO[bytes] | None]]]:
    """Yield each regular file's path, with a function that opens it."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as package:
            entries = (entry for entry in package.infolist() if not entry.filename.endswith("/"))
            yield from ((entry.filename, partial(package.open, entry)) for entry in entries)
    else:
        with open_tar(archive) as tar:
            yield from ((m.name, partial(tar.extractfile, m)) for m in tar if m.isfile())


@contextmanager
def _readable(filename: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise BadInput(
            f"{filename} is not a readable Python package ({cause}). Supply a whole copy."
        ) from None
