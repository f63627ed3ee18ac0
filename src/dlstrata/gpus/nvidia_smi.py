"""Asks nvidia-smi for this machine's driver and cards."""

import re
import shutil
import subprocess

from dlstrata.gpus.cards import Card, Gpus, capability_of


def parse(listing: str) -> Gpus:
    """Read lines of a driver's version, a compute capability or an index, and a card's name."""
    rows = [[field.strip() for field in line.split(",", 2)] for line in listing.split("\n")]
    rows = [row for row in rows if row[2:] and row[2] and re.fullmatch(r"\d+(\.\d+)+", row[0], re.ASCII)]
    cards = (
        Card(name, c if re.fullmatch(r"\d+\.\d", c, re.ASCII) else capability_of(name)) for _, c, name in rows
    )
    return Gpus(tuple(cards), rows[0][0] if rows else None)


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
        if (found := parse(done.stdout)).cards:
            return found
    said = " ".join((done.stdout + done.stderr).split())[:300]
    return (
        Gpus()
        if "No devices" in said or not (said or done.returncode)
        else Gpus(problem=said or "nvidia-smi failed")
    )
