"""Reads what the image noted while a command ran: its cards, the device that computed, and the repairs."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

VARIABLE = "DLSTRATA_JOURNAL"
PATH = "/run/dlstrata/journal"
LARGEST = 1_000_000
_PLACES = {"cpu": "the CPU", "gpu": "the GPU", "opencl": "OpenCL"}


@dataclass
class Journal:
    cards: list[str] = field(default_factory=list)
    driver: str | None = None
    devices: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)  # Each is cpu, gpu or opencl.
    repairs: list[str] = field(default_factory=list)


def read(path: Path) -> Journal:
    """The command could write here too, so a line that is not ours is passed over."""
    found = Journal()
    with suppress(OSError), path.open("rb") as stream:
        for line in stream.read(LARGEST).splitlines():
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                entry = json.loads(line)
                if entry["kind"] == "cards" and entry["cards"]:
                    cards = [f"{one['name']} (compute {one['capability']})" for one in entry["cards"]]
                    found.cards = max(found.cards, cards, key=len)
                    level = entry.get("cuda") and f"for CUDA {entry['cuda']}"
                    found.driver = " ".join(map(str, filter(None, [entry.get("driver"), level]))) or None
                elif entry["kind"] == "device":
                    found.devices.append(
                        f"{entry['framework']} on {_PLACES[entry['device']]} ({entry['name']})"
                    )
                    found.kinds.append(entry["device"])
                elif entry["kind"] == "repair":
                    found.repairs.append(str(entry["text"]))
    found.devices, found.kinds = sorted(set(found.devices)), sorted(set(found.kinds))
    found.repairs = list(dict.fromkeys(found.repairs))
    return found
