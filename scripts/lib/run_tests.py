"""Runs the usual tests, or shards of the rest. Other options go to pytest."""

import argparse
import hashlib
import json
import math
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from dlstrata import files
from scripts.lib import command_line, leftovers, shards

USUAL = "usual"
_RESULTS = shards.ROOT / ".shards"
_INSTALL = shards.ROOT / "scripts/lib/install_idle.sh"
_SHARD_BYTES = 25e9  # The limit that tests/shards.toml sets.


def run(shard: str, options: Sequence[str], room: float = math.inf) -> tuple[int, str]:
    """Return pytest's status, and the time and the disk space that it took.

    What it built stays for the next run if that leaves `room` bytes free.
    """
    if (packages := shards.needs(shard)) and (status := subprocess.call([_INSTALL, *packages])):
        return status, "its packages are missing"
    # On two cores, the third process fills the time that the others spend waiting.
    words = [
        sys.executable,
        "-m",
        "pytest",
        "--numprocesses=3",
        *([] if shard == USUAL else [f"--shard={shard}"]),
    ]
    started, free = time.monotonic(), [shutil.disk_usage(shards.ROOT).free]
    with (
        leftovers.removed(room) if platform.machine() == "x86_64" else nullcontext(),
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen([*words, *([f"--basetemp={scratch}"] if room else []), *options]) as process,
    ):
        while process.poll() is None:
            free.append(shutil.disk_usage(shards.ROOT).free)
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
    minutes = (time.monotonic() - started) / 60
    return process.returncode, f"{minutes:.1f} min, {(free[0] - min(free)) / 1e9:.1f} GB"


def run_all(names: Sequence[str], options: Sequence[str], record: Path) -> int:
    """Run the shards that `record` does not list as passed, and add those that pass now."""
    passed: dict[str, str] = json.loads(record.read_text()) if record.exists() else {}
    failed: dict[str, str] = {}
    for name in (name for name in names if name not in passed):
        print(f"\n==== Shard {name}", flush=True)
        status, cost = run(name, options)
        (failed if status else passed)[name] = cost
        print(f"==== Shard {name} {'FAILED' if status else 'passed'}: {cost}", flush=True)
        files.write_text(record, json.dumps(passed, indent=1))
    for name in names:
        print(f"{name:22} {'FAILED' if name in failed else 'passed'}  {(passed | failed)[name]}")
    return int(bool(failed))


def record_for(top: Path, options: Sequence[str]) -> Path:
    """Name the record for the checkout's files and pytest's options, so that any change starts it anew."""
    digest = hashlib.sha256(json.dumps(options).encode())
    listed = shards.git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in sorted(filter(None, listed.split("\0"))):
        if (top / name).is_file():
            digest.update(name.encode() + hashlib.sha256((top / name).read_bytes()).digest())
    return _RESULTS / f"{digest.hexdigest()[:16] if listed else time.time_ns()}.json"


def main() -> int:
    names = [USUAL, *shards.patterns()]
    parser = argparse.ArgumentParser("scripts/test", description=__doc__, allow_abbrev=False)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--all", action="store_true", help="run the usual tests and every shard")
    choice.add_argument(
        "--shard", action="append", choices=names, metavar="NAME", help="run this shard; may be repeated"
    )
    choice.add_argument("--touched", action="store_true", help="add the shard that the change touches most")
    choice.add_argument("--list", action="store_true", help="print the shards' names as JSON")
    given, options = parser.parse_known_args()
    if given.list:
        print(json.dumps(names))
        return 0
    if given.all or given.shard:
        _RESULTS.mkdir(exist_ok=True)
        return run_all(given.shard or names, options, record_for(shards.ROOT, options))
    shard = shards.most_touched(shards.changed_lines(shards.ROOT)) if given.touched else None
    status, cost = run(USUAL, options, room=_SHARD_BYTES if shard else 0)
    print(f"The usual tests took {cost}.")
    if shard and not status:
        print(f"\n==== The change touches the shard {shard} most.", flush=True)
        status, cost = run(shard, options)
        print(f"The shard {shard} took {cost}.")
    return status


if __name__ == "__main__":
    command_line.run(lambda: sys.exit(main()))
