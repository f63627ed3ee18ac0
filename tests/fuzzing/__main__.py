"""Fuzzes parsers, each for some processor seconds. An input that shows a fault is kept in dist/fuzz."""

import argparse
import resource
import secrets
import sys
import zlib

from support.cli import ROOT
from support.projects import write

from fuzzing.runner import fuzz
from fuzzing.targets import TARGETS

parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
parser.add_argument("--seconds", type=float, default=600)
parser.add_argument("--seed", default=secrets.token_hex(4))
parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
options = parser.parse_args()
if unknown := set(options.targets) - set(TARGETS):
    parser.error(f"there is no target {min(unknown)}")

resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
failed = False
for target in options.targets or TARGETS:
    outcome = fuzz(target, options.seed, seconds=options.seconds)
    counts = f"{outcome.runs.total():,} inputs, {outcome.accepted:,} accepted, {len(outcome.faults)} faults"
    print(f"{target}: {counts} (seed {options.seed})", flush=True)
    for fault, (name, data) in outcome.faults.items():
        folder = write(ROOT / f"dist/fuzz/{target}-{zlib.crc32(data):08x}", {name: data})
        print(f"  {fault}: {folder / name}", flush=True)
        failed = True
sys.exit(failed)
