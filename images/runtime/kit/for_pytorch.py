"""Checks and times the hooks for old PyTorch code, on this Python's own PyTorch, and writes a report."""

# This file is the __main__.py of an archive that also holds the hooks, so it imports nothing of the runtime.

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from typing import Any, Dict, List

_RELEASES = ("0.1", "0.2", "0.3", "0.4.0", "0.4", "1.0", "1.2", "1.4", "1.7", "1.12")
_STEPS = ("probes", "benchmark")
_FACTS = """import json, torch
card = torch.cuda.get_device_name(0) if torch.cuda.is_available() else None
print(json.dumps({"pytorch": str(torch.__version__), "cuda": torch.version.cuda, "card": card}))"""


def _run(folder: str, *words: str) -> "subprocess.CompletedProcess[str]":
    path = os.pathsep.join(filter(None, [folder + "/images", os.environ.get("PYTHONPATH")]))
    env = dict(os.environ, PYTHONPATH=path)
    return subprocess.run([sys.executable, *words], env=env, stdout=subprocess.PIPE, universal_newlines=True)


def _probes(folder: str, device: str, running: str) -> List[Dict[str, Any]]:
    found: List[Dict[str, Any]] = []
    series = [int(part) for part in running.split(".")[:2]]
    for release in (one for one in _RELEASES if [int(part) for part in one.split(".")] <= series):
        done = _run(folder, "-m", "runtime.old_pytorch", "--json", "--device", device, release)
        crash = {"name": "start", "passed": False, "got": "exit status {}".format(done.returncode)}
        probes = json.loads(done.stdout.splitlines()[-1])["probes"] if done.stdout else [crash]
        wrong = ["\n  {name} gives {got!r}".format(**one) for one in probes if not one["passed"]]
        counts = release, len(probes) - len(wrong), len(probes)
        print("As {}: {} of {} probes passed.".format(*counts) + "".join(wrong), flush=True)
        found += [dict(one, written_for=release) for one in probes]
    return found


def main() -> int:
    parser = argparse.ArgumentParser("python pytorch-kit.pyz", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--steps", nargs="+", choices=_STEPS, default=_STEPS)
    parser.add_argument("--report", type=argparse.FileType("w"), default="pytorch-kit-report.json")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, given.report:
        with zipfile.ZipFile(sys.argv[0]) as archive:
            archive.extractall(folder)
        report: Dict[str, Any] = {"schema": 1, "ok": False, "device": given.device}
        report.update(json.loads(_run(folder, "-c", _FACTS).stdout or "{}"))
        status = _check(folder, given, report)
        json.dump(dict(report, ok=status == 0), given.report, indent=1)
    return status


def _check(folder: str, given: argparse.Namespace, report: Dict[str, Any]) -> int:
    if "pytorch" not in report or (given.device == "cuda" and not report["card"]):
        cause = "finds no GPU. To rehearse, add --device cpu" if "pytorch" in report else "cannot be imported"
        print("The PyTorch of {} {}.".format(sys.executable, cause), file=sys.stderr)
        return 3
    print(
        "PyTorch {} on {}".format(report["pytorch"], report["card"] if given.device == "cuda" else "the CPU")
    )
    failed = False
    if "probes" in given.steps:
        report["probes"] = _probes(folder, given.device, report["pytorch"])
        failed = not all(one["passed"] for one in report["probes"])
    if "benchmark" in given.steps:
        done = _run(folder, folder + "/benchmarks/old_pytorch.py", "--device", given.device)
        print(done.stdout)
        report["benchmark"] = done.stdout
        failed |= done.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
