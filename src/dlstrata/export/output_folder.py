"""Writes the folder of an export. It replaces an earlier one only if nothing in that was changed or added."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dlstrata import __version__, files
from dlstrata.downloads.store import sha256_of
from dlstrata.errors import BadInput
from dlstrata.validation import check_format

FORMAT = 1
INDEX = "dlstrata-export.json"


def check(folder: Path) -> None:
    """Refuse a folder in which anything would be lost. An earlier export may be replaced."""
    if not os.path.isdir(folder.parent) or (os.path.lexists(folder) and not folder.is_dir()):  # noqa: PTH112
        raise BadInput(f"Cannot write --output {folder}. Name a new folder in one that exists.")
    held = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    # Python makes these when it imports an exported model.
    held = {name: path for name, path in held.items() if not re.fullmatch(r"__pycache__(/[^/]+\.pyc)?", name)}
    try:
        index = files.parse_json(files.read_text(folder / INDEX)) if INDEX in held else {"files": {}}
        check_format(index, FORMAT, str(folder / INDEX))
        written = {**index["files"], INDEX: None}
    except (ValueError, KeyError, TypeError):
        written = {}
    folders = {parent.as_posix() for name in written for parent in Path(name).parents}
    # A folder's files sort first, since they say more about what would be lost.
    for name, path in sorted(held.items(), key=lambda item: (item[1].is_dir(), item[0])):
        is_same = path.is_file() and name in written and written[name] in (None, sha256_of(path))
        if path.is_symlink() or not (is_same or (path.is_dir() and name in folders)):
            raise BadInput(
                f"{path} would be lost, since no export wrote it so. Move it, or name another --output."
            )
        files.require_writable(path)


def replace(folder: Path, texts: Mapping[str, bytes], copies: Mapping[str, Path]) -> None:
    """Put the new files in place only once they are complete.

    A folder that exists stays, with its owner and its mode, since a shell may stand in it.
    """
    check(folder)
    old = list(folder.iterdir()) if folder.exists() else None
    place = folder.parent if old is None else folder
    with files.writing(folder), tempfile.TemporaryDirectory(prefix=".dlstrata-", dir=place) as scratch:
        draft = Path(scratch, "new")
        for name in (*texts, *copies):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if name in copies:
                shutil.copyfile(copies[name], draft / name)
            else:
                (draft / name).write_bytes(texts[name])
        hashes = {name: sha256_of(draft / name) for name in sorted((*texts, *copies))}
        (draft / INDEX).write_text(
            json.dumps({"format": FORMAT, "dlstrata": __version__, "files": hashes}, indent=1)
        )
        if old is None:
            draft.rename(folder)
            return
        for path in old:
            path.rename(Path(scratch, f"old-{path.name}"))
        for path in list(draft.iterdir()):
            path.rename(folder / path.name)
