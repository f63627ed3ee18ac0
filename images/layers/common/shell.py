"""Runs programs and reports failure in one line, which the host shows as the cause."""

import subprocess
import sys
from typing import Mapping, Optional


def fail(message: str) -> SystemExit:
    return SystemExit("ERROR: " + message)


def run(*command: str, env: Optional[Mapping[str, str]] = None) -> str:
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        sys.stderr.write(output)
        last = (output.strip().splitlines() or ["no output"])[-1]
        raise fail("`{}` failed: {}".format(" ".join(w for w in command[:4] if "\n" not in w), last))
    return output
