"""Git, for a requirement that no index carries and for a project's date. No repository's code is run."""

import os
import shutil
import subprocess
import tempfile
from datetime import date, datetime, timezone
from pathlib import Path

from dlstrata.downloads import mirrors
from dlstrata.errors import BadInput, Unavailable

_PROTOCOLS = "https:http:ssh:git:file"


def _git(folder: Path | str, *words: str, protocols: str = "") -> subprocess.CompletedProcess[str]:
    quiet = {"GIT_ALLOW_PROTOCOL": protocols, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    return subprocess.run(
        ["git", "-C", str(folder), *words],
        env={**os.environ, **quiet},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def last_change(project: Path) -> date | None:
    """Return the date of the last commit to the code. A later change to the README does not count."""
    if not shutil.which("git"):
        return None
    stamp = _git(project, "rev-list", "-1", "--timestamp", "HEAD", "--", "*.py", "*.ipynb").stdout.split()
    return datetime.fromtimestamp(int(stamp[0]), timezone.utc).date() if stamp else None


def archive(url: str, revision: str, target: Path) -> str:
    """Write the revision's files as a reproducible tar, and return its commit."""
    if not shutil.which("git"):
        raise Unavailable(f"The package at {mirrors.redact(url)} needs git. Install it.")
    with tempfile.TemporaryDirectory() as folder:
        cloned = _git(folder, "clone", "--quiet", "--bare", "--", url, ".", protocols=_PROTOCOLS)
        if cloned.returncode:
            cause = mirrors.redact(" ".join(cloned.stderr.split()))
            raise Unavailable(
                f"Cannot clone {mirrors.redact(url)}: {cause} Check the address and the network."
            )
        commit = _git(folder, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}").stdout.strip()
        if not commit:
            raise BadInput(f"{mirrors.redact(url)} has no revision {revision}. Name a commit or a tag of it.")
        settings = ("-c", "core.autocrlf=false", "-c", "core.eol=lf", "-c", "tar.umask=022")
        done = _git(
            folder, *settings, "archive", "--format=tar", "--prefix=source/", f"--output={target}", commit
        )
        if done.returncode:
            raise Unavailable(f"git cannot pack {mirrors.redact(url)}: {done.stderr.strip()} Check the disk.")
    return commit
