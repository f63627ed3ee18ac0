"""Reads tests/shards.toml, and finds the shard that a change touches most."""

import subprocess
from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from dlstrata import files
from dlstrata.stacks import catalog

ROOT = Path(__file__).resolve().parents[2]
_OF_EVERY_STACK = (
    "images/layers/*",
    "images/runtime/*",
    "tests/emulated_gpu/*",
    "tests/images/test_*matrix.py",
)
_ONE_SITTING = 3 * 3600  # In seconds.


def _table() -> dict[str, dict[str, list[str]]]:
    return files.parse_toml((ROOT / "tests/shards.toml").read_text())


def needs(shard: str) -> list[str]:
    """Return the Debian packages that only this shard needs."""
    return _table().get(shard, {}).get("needs", [])


def patterns() -> dict[str, list[str]]:
    """Return each shard with the patterns of the files that it covers."""
    found = {}
    for name, shard in _table().items():
        stacks = [catalog.by_name(stack) for stack in shard.get("stacks", ())]
        own = [path for file in stacks for path in (file.path, file.lock_path, *file.ancestors)]
        found[name] = [path.relative_to(ROOT).as_posix() for path in own]
        found[name] += [*shard.get("covers", ()), *(_OF_EVERY_STACK if stacks else ())]
    return found


def most_touched(changed: Mapping[str, int]) -> str | None:
    """`changed` gives the lines of each file. They are shared out among the shards that cover the file."""
    scores: dict[str, float] = {}
    table = patterns()
    for path, lines in changed.items():
        covering = [name for name, own in table.items() if any(fnmatchcase(path, one) for one in own)]
        for name in covering:
            scores[name] = scores.get(name, 0) + lines / len(covering)
    tied = [name for name in scores if scores[name] == max(scores.values())]
    # Many changes touch all stacks alike, and should not always get the same one.
    return tied[sum(changed.values()) % len(tied)] if tied else None


def changed_lines(top: Path) -> Counter[str]:
    """Count what differs from the upstream branch, or else what the last three hours of commits changed."""
    head, base = git(top, "rev-parse", "HEAD"), git(top, "merge-base", "HEAD", "@{upstream}")
    if base in ("", head):
        start = int(git(top, "log", "-1", "--format=%ct") or 0) - _ONE_SITTING
        base = git(top, "rev-list", "-1", f"--min-age={start}", "HEAD") or head
    rows = (line.split("\t") for line in git(top, "diff", "--numstat", "--no-renames", base).splitlines())
    return Counter({path: int(added) + int(removed) for added, removed, path in rows if added != "-"})


def git(top: Path, *words: str) -> str:
    """Return git's answer, which is empty if it has none."""
    return subprocess.run(["git", "-C", top, *words], capture_output=True, text=True).stdout.strip()
