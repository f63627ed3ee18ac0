"""Keeps a project's code from changing what the user's own git will run."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from dlstrata import files
from dlstrata.downloads import git
from dlstrata.escaping import one_line
from dlstrata.files import is_utf_8
from dlstrata.planning.request import Mount
from dlstrata.progress import Progress
from dlstrata.project import tree

# What `git init` and `git clone` write. Many other settings name a program.
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|symlinks|ignorecase|precomposeunicode"
    r"|worktree|autocrlf|sparsecheckout)|remote\..*\.(url|fetch|tagopt|promisor|partialclonefilter)"
    r"|branch\..*\.(remote|merge)|submodule\.(.*\.)?(url|active)|user\.(name|email)|extensions\.objectformat"
    r"|lfs\.repositoryformatversion"
)


@contextmanager
def protected(project: Path, mounts: Sequence[Mount], progress: Progress) -> Iterator[list[Mount]]:
    """Yield the mounts with git's own files read-only. Afterwards, disarm a repository that the code made."""
    writable = [mount for mount in mounts if not mount[2] and mount[0].is_dir()]
    # A user who mounts git's folder itself wants it written.
    tops = {source for source, _, _ in writable if ".git" not in source.parts}
    before = {entry: _identity(entry) for top in tops for entry in _repositories(top)}
    own = {path for folder in {project, *(entry.parent for entry in before)} for path in _own_files(folder)}
    found = {target: (source, target, read_only) for source, target, read_only in mounts}
    for source, target, _ in writable:
        for path in sorted(own) if source in tops else ():
            if path != source and path.is_relative_to(source) and own.isdisjoint(path.parents):
                at = f"{target}/{path.relative_to(source).as_posix()}"
                is_covered = any(Path(at).is_relative_to(t) and len(t) > len(target) for _, t, _ in mounts)
                if is_utf_8(at) and not is_covered:
                    found[at] = (path, at, True)
                elif not is_covered:
                    before.pop(path, None)
    try:
        yield list(found.values())
    finally:
        # A folder above a read-only one can be renamed, and another put in its place.
        for entry in {*before, *(entry for top in tops for entry in _repositories(top))}:
            if _identity(entry) not in (None, *before.values()):
                _disarm(entry, tops, progress)


def _repositories(top: Path) -> Iterator[Path]:
    nested = (Path(entry) for _, entry in tree.entries(top) if entry.name == ".git")
    return iter({*nested, *([top / ".git"] if os.path.lexists(top / ".git") else [])})


def _identity(entry: Path) -> tuple[int, int, str] | None:
    try:
        found = entry.lstat()
        return found.st_dev, found.st_ino, str(entry.readlink()) if entry.is_symlink() else ""
    except OSError:
        return None


def _git_folders(entry: Path) -> list[Path]:
    """Return the folder that a `.git` is or points to, and the one that it shares with other work trees."""
    found = [_real(entry)]
    with suppress(OSError, ValueError):
        if found[0].is_file():
            found = [_real(entry.parent / _line(found[0]).removeprefix("gitdir:").strip())]
        if (found[0] / "commondir").is_file():
            found.append(_real(found[0] / _line(found[0] / "commondir")))
    return found


def _line(path: Path) -> str:
    return os.fsdecode(files.read_bytes(path, 10_000)).replace("\0", "").strip()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _own_files(folder: Path) -> set[Path]:
    """Return all that git takes settings or hooks from, when it is run in a folder."""
    folders = _git_folders(folder / ".git")
    settings, hooks = git.settings_and_hooks(folder)
    hook_folders = [*hooks, *(one / "hooks" for one in folders)]
    # A hook is often a link to a script among the project's files.
    scripts = [script for one in hook_folders if os.path.isdir(one) for script in one.iterdir()]  # noqa: PTH112
    paths = map(_real, [folder / ".git", *folders, *settings, *hooks, *scripts])
    return {path for path in paths if os.path.exists(path) and path != folder}  # noqa: PTH110


def _disarm(entry: Path, tops: set[Path], progress: Progress) -> None:
    folders = _git_folders(entry)
    hooks = [path for one in folders for path in one.glob("hooks/*") if path.suffix != ".sample"]
    settings = [path for one in folders for path in one.glob("config*") if path.is_file()]
    if not hooks and all(_HARMLESS.fullmatch(key) for path in settings for key in git.setting_names(path)):
        return
    if any(_real(entry.parent).is_relative_to(top) for top in tops):
        aside = entry.rename(entry.with_name(f".git-untrusted-{uuid4().hex[:6]}"))
        progress.note(
            one_line(
                f"{entry} appeared during the run, with hooks or settings that your own git would run. "
                f"It is now {aside.name}. If you trust it, give it its name back."
            )
        )
