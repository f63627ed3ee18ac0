"""Git, for a requirement that no index carries and for a project's date. No repository's code is run."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timezone
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

from dlstrata.downloads import public, retries
from dlstrata.errors import BadInput, Unavailable
from dlstrata.redaction import without_login

_ANY_PROTOCOL = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
_CLONE = ("clone", "--quiet", "--bare", "--")
_MOST_REDIRECTS = 5
_LATEST_COMMITS = 20  # A rebase can put an older commit on top of newer ones.
_PATIENCE = 30  # In seconds. A project's .git can hold a pipe, which would block git for ever.

Done = subprocess.CompletedProcess[str]


def _git(
    folder: Path | str, *words: str, env: Mapping[str, str] | None = None, timeout: float | None = None
) -> Done:
    quiet = {"GIT_ALLOW_PROTOCOL": "", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    return subprocess.run(
        ["git", "-C", str(folder), *words],
        env={**os.environ, **quiet, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )


def _ask(folder: Path, *words: str) -> str:
    """Ask about a project's repository, whoever owns it. Return an empty string if there is no answer."""
    if not shutil.which("git"):
        return ""
    env = {"GIT_CONFIG_SYSTEM": str(Path(__file__).with_name("any-owner.gitconfig"))}
    with suppress(subprocess.TimeoutExpired, OSError):
        # A repository brings its own .git/config, where fsmonitor names a program.
        return _git(folder, "-c", "core.fsmonitor=", *words, env=env, timeout=_PATIENCE).stdout
    return ""


def last_change(project: Path) -> date | None:
    """Return the day on which the code was last written. A later rebase or a new README does not count."""
    latest = (f"--max-count={_LATEST_COMMITS}", "--format=%at %ct")
    listed = _ask(project, "rev-list", *latest, "HEAD", "--", "*.py", "*.ipynb")
    # An author's clock may be wrong, and nothing was written after it was committed.
    stamps = [min(map(int, pair)) for pair in re.findall(r"(?m)^(\d{1,30}) (\d{1,30})$", listed)]
    try:
        day = datetime.fromtimestamp(max(stamps), timezone.utc).date()
    except (ValueError, OverflowError, OSError):
        return None
    return day if day.year < 9000 else None  # Later days would overflow when years are added to them.


def first_commits(project: Path) -> list[str]:
    """Return the commits that a repository began with. A shallow clone does not know them."""
    is_whole = _ask(project, "rev-parse", "--is-shallow-repository").strip() == "false"
    return _ask(project, "rev-list", "--max-parents=0", "--all").split() if is_whole else []


def origin(project: Path) -> str:
    """Return the address that a project was cloned from, with its place in that repository."""
    url = _ask(project, "config", "--get", "remote.origin.url").strip()
    return url and f"{without_login(url)} {_ask(project, 'rev-parse', '--show-prefix').strip()}"


def head(project: Path) -> str:
    """Return the commit that is checked out, if it holds any of the project's files."""
    commit = _ask(project, "rev-parse", "--verify", "--quiet", "HEAD").strip()
    return commit if commit and _ask(project, "ls-tree", commit) else ""


class Uncommitted(NamedTuple):
    patches: dict[str, bytes]  # Those of the tracked files that differ.
    new: set[str]
    ignored: set[str]


def uncommitted(project: Path, commit: str, names: Sequence[str]) -> Uncommitted | None:
    """Compare the files that git tracks with a commit, and sort out those of `names` that it does not.

    A repository's own settings can name filters, which a comparison would run. So git gets a folder with no
    settings, and only the repository's objects and index. Return None if git cannot compare them.
    """
    asked = _ask(project, "rev-parse", "--show-toplevel", "--git-path", "objects", "--git-path", "index")
    if len(places := asked.splitlines()) != 3:
        return None
    with tempfile.TemporaryDirectory() as folder, suppress(subprocess.SubprocessError, OSError):
        Path(folder, "refs").mkdir()
        Path(folder, "HEAD").write_text("ref: refs/heads/main\n")
        top, objects, index = (str(project / place) for place in places)
        shutil.copy2(index, Path(folder, "index"))
        env = {**os.environ, "GIT_DIR": folder, "GIT_WORK_TREE": top, "GIT_OBJECT_DIRECTORY": objects}
        env |= {"GIT_INDEX_FILE": f"{folder}/index", "GIT_LITERAL_PATHSPECS": "1"}

        def ask(*words: str) -> bytes:
            command = ["git", "-c", "core.bigFileThreshold=1m", "-c", "core.fileMode=false", *words]
            return subprocess.check_output(
                command, cwd=project, env=env, stderr=subprocess.DEVNULL, timeout=_PATIENCE
            )

        def untracked(*options: str) -> set[str]:
            listed = ask("ls-files", "-z", "--others", *options, "--", *names) if names else b""
            return set(filter(None, os.fsdecode(listed).split("\0")))

        # In a copy of a repository, every file has other times than the index has noted.
        ask("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh")
        compare = ("diff-index", "--relative", "--ignore-submodules=dirty", "--no-renames", "-z")
        listed = ask(*compare, "--numstat", "--patch", commit, "--", ".")
        counts, _, patch = listed.partition(b"\0\0")
        changed = [os.fsdecode(row.split(b"\t", 2)[2]) for row in counts.split(b"\0") if row]
        parts = re.split(rb"(?m)^(?=diff --git )", patch)[1:]
        # A file that has become a link has two parts, with one first line.
        sections = [b"".join(same) for _, same in groupby(parts, lambda part: part.partition(b"\n")[0])]
        if len(sections) == len(changed):
            new = untracked("--exclude-standard")
            return Uncommitted(dict(zip(changed, sections, strict=True)), new, untracked() - new)
    return None


def settings_and_hooks(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the files that git reads its settings from in a folder, and the folder of its hooks."""
    top = folder / _ask(folder, "rev-parse", "--show-cdup").strip()
    origins = _ask(top, "config", "--list", "--show-origin", "--name-only", "-z").split("\0")[::2]
    hooks = _ask(top, "rev-parse", "--git-path", "hooks").splitlines()
    settings = {origin.removeprefix("file:") for origin in origins if origin.startswith("file:")}
    return [top / name for name in settings], [top / name for name in hooks]


def setting_names(path: Path) -> list[str]:
    return _ask(Path(path.anchor), "config", "--file", str(path), "--list", "--name-only").splitlines()


def archive(url: str, revision: str, target: Path, public_only: bool = False) -> str:
    """Write the revision's files as a reproducible tar, and return its commit.

    With `public_only`, raise NotPublic rather than reach a private address.
    """
    if not shutil.which("git"):
        raise Unavailable(f"The package at {url} needs git. Install it.")
    with tempfile.TemporaryDirectory() as folder:
        for attempt in range(1, retries.ATTEMPTS + 1):
            cloned = _clone_public(url, folder) if public_only else _clone(url, folder)
            refused = cloned.returncode and re.search(r"returned error: (\d{3})", cloned.stderr)
            if not refused or int(refused[1]) not in retries.TRANSIENT_STATUSES:
                break
            if attempt < retries.ATTEMPTS:
                retries.wait(retries.pause(attempt), f"{without_login(url)} answered HTTP {refused[1]}")
        if cloned.returncode:
            cure = " If it needs your login, name it with --packages or --stack." if public_only else ""
            raise Unavailable(
                f"Cannot clone {url}: {' '.join(cloned.stderr.split())} "
                f"Check the address and the network.{cure}"
            )
        commit = _git(folder, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}").stdout.strip()
        if not commit:
            raise BadInput(f"{url} has no revision {revision}. Name a commit or a tag of it.")
        settings = ("-c", "core.autocrlf=false", "-c", "core.eol=lf", "-c", "tar.umask=022")
        done = _git(
            folder, *settings, "archive", "--format=tar", "--prefix=source/", f"--output={target}", commit
        )
        if done.returncode:
            raise Unavailable(f"git cannot pack {url}: {done.stderr.strip()} Check the disk.")
    return commit


def _clone(url: str, folder: str) -> Done:
    return _git(folder, *_CLONE, url, ".", env=_ANY_PROTOCOL)


def _clone_public(url: str, folder: str) -> Done:
    """Clone with no stored login. Redirects are followed here, so that each target is checked first."""
    for _ in range(_MOST_REDIRECTS + 1):
        target = public.address(url)
        if _git(folder, "ls-remote", "--get-url", "--", target.url).stdout.strip() != target.url:
            return _clone(target.url, folder)  # The user's own `insteadOf` rule names the real source.
        settings = ["credential.helper=", "http.extraHeader=", "http.followRedirects=false"]
        # Git must use the addresses that were checked, since a second look-up may give others.
        if found := [f"[{one}]" if ":" in one else one for one in public.look_up(target)]:
            settings.append(f"http.curloptResolve={target.host}:{target.port}:{','.join(found)}")
        with tempfile.TemporaryDirectory() as scratch:
            trace = Path(scratch, "headers")
            trace.touch()
            env = {"GIT_ALLOW_PROTOCOL": "https", "GIT_ASKPASS": ""}
            env |= {"GIT_TRACE_CURL": str(trace), "GIT_TRACE_CURL_NO_DATA": "1"}
            options = [word for setting in settings for word in ("-c", setting)]
            done = _git(folder, *options, *_CLONE, target.url, ".", env=env)
            moved = re.search(r"(?i)Recv header: location: (\S+)/info/refs", trace.read_text("latin-1"))
        if done.returncode == 0 or not moved:
            break
        url = urljoin(target.url, moved[1]) if moved[1].startswith("/") else moved[1]
    return done
