"""Trains a convnet, LSTMs and ResNet-50 in each GPU mode and in this machine's PyTorch, in turns."""

import argparse
import json
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import List, Optional, Sequence

from . import report, scoring, workers
from .contest import PYTORCH, Contest, Entrant, Heat
from .side import Row

_USAGE = 2
_MODELS = list(scoring.EXPECTED["full"])
_CLOSING_SECONDS = 5


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _parse(words: List[str]) -> argparse.Namespace:
    epilog = "Options after -- go to `docker run`, in place of --gpus all."
    parser = argparse.ArgumentParser(
        "against_pytorch", description=__doc__, epilog=epilog, allow_abbrev=False
    )
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("image", nargs="?", help="an image that `invoke build` made")
    where.add_argument("--kit", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--pytorch", default="python3", help="the command of a Python with PyTorch (python3)")
    parser.add_argument("--report", default="against-pytorch.json", help="the report's file (%(default)s)")
    parser.add_argument("--seconds", type=int, default=450, help="the time for everything (450)")
    parser.add_argument("--mode", action="append", help="only this GPU mode; may be repeated")
    parser.add_argument("--model", action="append", choices=_MODELS, help="only this one; may be repeated")
    parser.add_argument("--fast", action="store_true", help="add a pass with DLSTRATA_FAST=1 and TF32")
    parser.add_argument("--small", action="store_true", help="a rehearsal with tiny models")
    end = words.index("--") if "--" in words else len(words)
    given = parser.parse_args(words[:end])
    if given.seconds < 1:
        parser.error("--seconds must be above 0")
    try:
        given.pytorch = shlex.split(given.pytorch) or ["python3"]
    except ValueError as error:
        parser.error(f"--pytorch is not a command: {error}")
    given.docker = words[end + 1 :] or ["--gpus", "all"]
    return given


def _describe(stack: workers.Stack, seconds: int) -> Row:
    try:
        command = stack.command([], "info", "--json")
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=seconds)
        info: Row = json.loads(done.stdout)
    except subprocess.TimeoutExpired:
        raise _Refusal(1, "Before the modes were known, " + workers.TIME_RAN_OUT + ".") from None
    except OSError as error:
        raise _Refusal(
            report.UNAVAILABLE, f"Docker does not start ({error.strerror}). Use the GPU kit."
        ) from None
    except ValueError:
        cure = "Name an image that `invoke build` made, on a machine where Docker has the GPU."
        raise _Refusal(
            report.UNAVAILABLE, "The image did not start, or did not list its modes. " + cure
        ) from None
    return info


def _gpu_modes(info: Row, wanted: Optional[Sequence[str]]) -> List[Row]:
    if info["python"].startswith("2"):
        raise _Refusal(
            _USAGE, "The benchmark needs Python 3. Name the image of the same stack without -py27."
        )
    modes = {mode["name"]: mode for mode in info["modes"] if "-gpu" in mode["name"]}
    for name in wanted or ():
        if name not in modes:
            raise _Refusal(_USAGE, f"There is no GPU mode '{name}' here. Choose from: {', '.join(modes)}.")
    return [mode for name, mode in modes.items() if not wanted or name in wanted]


def _target(mode: str, info: Row) -> Optional[float]:
    backend = mode.partition("-")[0]
    return 0.7 if backend == "theano" else 1.0 if "bridge" in info["versions"][backend] else None


def _start(
    given: argparse.Namespace, stack: workers.Stack, info: Row, modes: List[str], running: ExitStack
) -> List[Heat]:
    heats = []
    for is_fast in (False, True) if given.fast else (False,):
        torch = workers.PyTorch(given.pytorch, is_fast)
        running.callback(torch.stop)
        for name in (name for name in _MODELS if not given.model or name in given.model):
            heats.append(Heat([], Entrant(PYTORCH, name, is_fast, torch)))
            for mode in modes:
                worker = stack.start(mode, is_fast)
                running.callback(worker.stop)
                target = None if is_fast or given.small else _target(mode, info)
                heats[-1].ours.append(Entrant(mode, name, is_fast, worker, target))
    return heats


def _write(path: str, document: Row) -> None:
    """Replace the file in one step, since the run may be killed, and the kit reads it meanwhile."""
    file = Path(path).resolve()
    part = file if file.exists() and not file.is_file() else Path(f"{file}.part")  # /dev/null must stay.
    try:
        # JSON has no NaN, which a wrong loss may be.
        part.write_text(json.dumps(json.loads(json.dumps(document), parse_constant=str), indent=1))
        if part != file:
            part.replace(file)
    except OSError as error:
        raise _Refusal(_USAGE, f"Cannot write {path}: {error.strerror}. Name another --report.") from None


def main(words: List[str]) -> int:
    given = _parse(words)
    deadline = time.monotonic() + given.seconds - _CLOSING_SECONDS
    stack, scale = workers.Stack(given.image, given.docker), "small" if given.small else "full"
    info = _describe(stack, given.seconds)
    modes = _gpu_modes(info, given.mode)
    usable = [mode["name"] for mode in modes if mode["usable"]]
    skipped = [
        {"mode": mode["name"], "name": "all", "fast": False, "status": "skipped", "reason": mode["reason"]}
        for mode in modes
        if not mode["usable"]
    ]
    head = {"schema": 1, "size": scale, **{key: info[key] for key in ("stack", "cpu", "gpus", "versions")}}
    with ExitStack() as running:
        heats = _start(given, stack, info, usable, running) if usable else []
        rows = skipped + [entrant.row for heat in heats for entrant in (*heat.ours, heat.peer)]

        def save() -> None:
            _write(given.report, dict(head, ok=False, summary="The run did not finish.", results=rows))

        save()
        print(
            f"Compiling, and then timing. This takes at most {given.seconds} s.", file=sys.stderr, flush=True
        )
        Contest(heats, scale, deadline, save).run()
    status, summary = report.conclude(rows)
    _write(given.report, dict(head, ok=status == 0, summary=summary, results=rows))
    print(*report.lines(rows), f"\n{summary} The report is in {given.report}.", sep="\n")
    return status


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # This stops the sides too.
    try:
        sys.exit(main(sys.argv[1:]))
    except _Refusal as refusal:
        print(f"error: {refusal}", file=sys.stderr)
        sys.exit(refusal.status)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
