"""Asks nvidia-smi for this machine's driver and cards."""

import re
import shutil
import subprocess

from dlstrata.gpus.cards import Card, Gpus, capability_of


def probe(patience: float = 10) -> Gpus:
    program = shutil.which("nvidia-smi") or shutil.which("/usr/lib/wsl/lib/nvidia-smi")
    if program is None:
        return Gpus()
    # Drivers before 510 do not know compute_cap.
    for fields in ("driver_version,compute_cap,name", "driver_version,index,name"):
        command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=patience)
        except subprocess.TimeoutExpired:
            return Gpus(problem=f"nvidia-smi gave no answer in {patience:g} s", slow=True)
        except OSError as error:
            return Gpus(problem=f"nvidia-smi does not run: {error.strerror}")
        rows = re.findall(r"^(\d+(?:\.\d+)+), *([^,]*), *(.*\S)", done.stdout, re.MULTILINE)
        if rows:
            cards = (
                Card(name, c if re.fullmatch(r"\d+\.\d", c) else capability_of(name)) for _, c, name in rows
            )
            return Gpus(tuple(cards), rows[0][0])
    said = " ".join((done.stdout + done.stderr).split())[:300]
    return (
        Gpus()
        if "No devices" in said or not (said or done.returncode)
        else Gpus(problem=said or "nvidia-smi failed")
    )
