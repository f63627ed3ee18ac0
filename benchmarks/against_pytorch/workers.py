"""Starts the two sides' processes, asks them questions that have deadlines, and stops them."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, List, Optional, Sequence

from .side import Row

_HERE = Path(__file__).resolve().parent
_ENTRY = "import sys; from dlstrata_runtime.entry import main; main(sys.argv[1:])"
_NO_SUCH_PROGRAM = 127
TIME_RAN_OUT = "the time ran out; give more with --seconds"


class Stopped(Exception):
    """A side cannot go on. `fields` holds its row's status and reason."""

    def __init__(self, reason: str, status: str = "failed") -> None:
        super().__init__(reason)
        self.fields = {"status": status, "reason": reason}


class Worker:
    def __init__(self, command: Sequence[str], folder: Optional[Path] = None, container: str = "") -> None:
        self._container = container
        self._ending: Optional[Stopped] = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            start_new_session=True,
        )

    def send(self, *question: Any) -> None:
        if not self._ending:
            with suppress(BrokenPipeError):  # The answer will say why.
                self._process.stdin.write(json.dumps(question).encode() + b"\n")

    def receive(self, deadline: float) -> bytes:
        """Return the next line. If none comes in time, stop the process, which would disturb the others."""
        if self._ending:
            raise self._ending
        output = self._process.stdout
        if not select.select([output], [], [], max(0, deadline - time.monotonic()))[0]:
            self.stop(Stopped(TIME_RAN_OUT))
            raise self._ending
        line = output.readline()
        if not line:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self._log.seek(0)
            last = " ".join(self._log.read().decode(errors="replace").strip().splitlines()[-3:])[-600:]
            self.stop(self._explain(self._process.returncode, last))
            raise self._ending
        return line

    def _explain(self, status: Optional[int], last_words: str) -> Stopped:
        return Stopped(f"it exited with {status}: {last_words}")

    def answer(self, deadline: float) -> Row:
        line = self.receive(deadline)
        while not line.startswith(b"{"):  # A machine's own Python may greet its user.
            line = self.receive(deadline)
        answer: Row = json.loads(line)
        if "reason" in answer:
            raise Stopped(**answer)
        return answer

    def ask(self, deadline: float, *question: Any) -> Row:
        self.send(*question)
        return self.answer(deadline)

    def stop(self, why: Optional[Stopped] = None) -> None:
        if self._ending:
            return
        self._ending = why or Stopped("it was stopped")
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._log.close()
        if self._container:
            remove = ["docker", "rm", "--force", "--volumes", self._container]
            subprocess.run(remove, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


class Stack:
    """An image under Docker. With no image, it is the kit or the image in which this process runs."""

    def __init__(self, image: Optional[str], docker_options: Sequence[str]) -> None:
        self._image, self._options = image, docker_options

    def command(self, variables: List[str], *words: str, name: str = "") -> List[str]:
        if not self._image:
            return ["env", *variables, sys.executable, "-I", "-c", _ENTRY, *words]
        options = ["--rm", "--interactive", "--pull=never", "--network=none", *self._options]
        options += [f"--volume={_HERE}:/benchmark/{_HERE.name}:ro", "--workdir=/benchmark"]
        options += [f"--env={variable}" for variable in variables] + ([f"--name={name}"] if name else [])
        return ["docker", "run", *options, self._image, *words]

    def start(self, mode: str, is_fast: bool) -> Worker:
        name = f"dlstrata-benchmark-{uuid.uuid4().hex[:12]}" if self._image else ""
        variables = [f"DLSTRATA_FAST={is_fast:d}", "NVIDIA_TF32_OVERRIDE=0"]  # The first lifts the second.
        # Each Theano mode would reserve most of the card. Freed memory is still kept for the next step.
        variables.append("THEANO_FLAGS=gpuarray.preallocate=0")
        words = [mode, "python", "-m", f"{_HERE.name}.keras_side"]
        return Worker(self.command(variables, *words, name=name), None if name else _HERE.parent, name)


class PyTorch(Worker):
    def __init__(self, python: Sequence[str], is_fast: bool) -> None:
        override = ["--unset=NVIDIA_TF32_OVERRIDE"] if is_fast else ["NVIDIA_TF32_OVERRIDE=0"]
        script = f"import sys; sys.path[0] = sys.argv[1]; from {_HERE.name}.torch_start import main; main()"
        words = [*python, "-c", script, str(_HERE.parent)]
        super().__init__(["env", *override, f"DLSTRATA_FAST={is_fast:d}", *words])

    def _explain(self, status: Optional[int], last_words: str) -> Stopped:
        if status == _NO_SUCH_PROGRAM:
            return Stopped(f"its Python does not start ({last_words}). Name one with --pytorch", "skipped")
        return super()._explain(status, last_words)
