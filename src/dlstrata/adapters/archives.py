"""Takes files out of wheels and conda packages."""

import shutil
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO


def extract(archive: Path, filename: str, wanted: Callable[[str], bool], folder: Path) -> None:
    """Writes the regular files whose base names are `wanted` straight into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)

    def keep(member: str, opened: Callable[[], IO[bytes] | None]) -> None:
        name = PurePosixPath(member).name
        if wanted(name) and (source := opened()):
            with source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target, 1 << 20)

    if filename.endswith(".conda"):
        from rattler.package_streaming import extract as extract_conda

        # rattler goes by the file's ending, and unpacks everything.
        whole = folder / ".whole"
        whole.mkdir()
        (whole / filename).symlink_to(archive)
        extract_conda(whole / filename, whole / "files")
        for path in (whole / "files").rglob("*"):
            if path.is_file() and not path.is_symlink() and wanted(path.name):
                path.replace(folder / path.name)
        shutil.rmtree(whole)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as wheel:
            for entry in wheel.infolist():
                if not entry.is_dir():
                    keep(entry.filename, lambda: wheel.open(entry))  # noqa: B023 - called at once
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile():
                    keep(member.name, lambda: tar.extractfile(member))  # noqa: B023
