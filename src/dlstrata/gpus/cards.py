"""A machine's cards and driver, and the card that a name stands for."""

import re
from dataclasses import dataclass

from dlstrata.errors import BadInput
from dlstrata.gpus.card_names import capabilities_of


@dataclass(frozen=True)
class Card:
    name: str
    capability: str | None  # None where neither the driver nor the table knows it

    def __str__(self) -> str:
        known = (
            f" (compute {self.capability})" if self.capability and self.capability not in self.name else ""
        )
        return self.name + known


@dataclass(frozen=True)
class Gpus:
    cards: tuple[Card, ...] = ()
    driver: str | None = None
    problem: str | None = None  # what nvidia-smi said, if it is there and failed
    slow: bool = False


def capability_of(name: str) -> str | None:
    """Return the card's compute capability, or None if the name is unknown or stands for several."""
    found = capabilities_of(name)
    return found[0] if len(found) == 1 else None


def card_named(text: str) -> Card:
    number = re.fullmatch(r"(\d{1,2})\.(\d)|(?:sm|compute)_?(\d{1,2})(\d)", text.strip().lower(), re.ASCII)
    if number:
        capability = ".".join(str(int(part)) for part in number.groups() if part)
        return Card(f"compute {capability}", capability)
    found = capabilities_of(text)
    if len(found) == 1:
        return Card(text.strip(), found[0])
    problem = f"may have compute capability {' or '.join(found)}" if found else "is unknown"
    example = found[-1] if found else "8.6"
    raise BadInput(
        f"The card {text!r} {problem}. Give its compute capability, as in --gpu {example}; "
        "`nvidia-smi --query-gpu=compute_cap --format=csv` prints it. "
        "With a driver before 510, use CUDA's deviceQuery sample."
    )
