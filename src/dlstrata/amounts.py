"""Reads the sizes and ages that users write."""

import os
import re
from collections.abc import Mapping

from dlstrata.errors import BadInput

BUDGET = "DLSTRATA_DISK_BUDGET"
OFF = -1
_BYTES = {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_SECONDS = {
    name: seconds
    for word, seconds in (("second", 1), ("minute", 60), ("hour", 3600), ("day", 86400), ("week", 604800))
    for name in (word[0], word, f"{word}s")
} | {"min": 60}


def disk_budget() -> int | None:
    """Return the bytes that the user has set, or OFF, or None if there is no setting."""
    text = os.environ.get(BUDGET, "").strip()
    if text.lower() in ("", "off"):
        return OFF if text else None
    if (size := _amount(text, _BYTES)) is None:
        raise BadInput(f"{BUDGET} is {text[:50]!r}. Give a size with its unit, such as 20GB, or `off`.")
    return int(size)


def age(text: str, option: str) -> float:
    """Return it in seconds."""
    if (seconds := _amount(text, _SECONDS)) is None:
        raise BadInput(f"{option} {text[:50]!r} is no age. Give one with its unit, as 90m, 12h, 30d or 2w.")
    return seconds


def _amount(text: str, units: Mapping[str, int]) -> float | None:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) ?([a-z]*)", text.strip().lower())
    if found and found[2] in units:
        return float(found[1]) * units[found[2]]
    return 0 if text.strip() == "0" else None
