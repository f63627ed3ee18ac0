"""Finds a card's compute capability from its name. The names are in card_names.toml.

This serves --gpu, and drivers before 510, whose nvidia-smi cannot tell the capability.
"""

import re
from functools import cache
from itertools import dropwhile
from pathlib import Path

from dlstrata import files

_Words = tuple[str, ...]

_SERIES = ("geforce", "gt", "gts", "gtx", "rtx")
# These makers use some of NVIDIA's model names, as in Apple M4.
_OTHER_MAKERS = {"amd", "apple", "intel", "radeon"}
# Applied in order, so that gtx1080ti, MX 150 and 940 MX are spaced as the table is.
_SPACING = (
    (r"[^a-z0-9]+", " "),
    (r"(nvidia|geforce|quadro|tesla|titan|nvs|gtx|gts|gt(?![xs])|rtx|pro(?=\d))", r" \1 "),
    (r"(?<=\d)(ti|super|oem)", r" \1 "),
    (r"(?<=\d{4})(?=[a-z]|\d{1,2}gb)", " "),
    (r"\bmx +(?=\d{3}\b)", "mx"),
    (r"(?<!\d)(\d{3}) +(mx?)\b", r"\1\2"),
)


def capabilities_of(name: str) -> list[str]:
    """Return every compute capability that the name may stand for, oldest first."""
    words = _words(name)
    if _OTHER_MAKERS.intersection(words):
        return []
    found = _look_up(words)
    # People leave out a GeForce card's series or mistake it, as in "1080 Ti" and "GTX 1030".
    model = tuple(dropwhile(lambda word: word in ("nvidia", *_SERIES), words))
    if not found and model and model[0][0].isdigit():
        found = {capability for series in _SERIES for capability in _look_up((series, *model))}
    return sorted(found, key=float)


def _words(name: str) -> _Words:
    text = name.lower()
    for pattern, replacement in _SPACING:
        text = re.sub(pattern, replacement, text)
    return tuple(text.split())


def _look_up(words: _Words) -> set[str]:
    """Return the capabilities of all the models that the words name.

    It takes the longest match from the right, since a suffix can make another card (RTX 3050 A).
    """
    models = _models()
    longest = max(map(len, models))
    found: set[str] = set()
    end = len(words)
    while end:
        phrases = (words[start:end] for start in range(max(end - longest, 0), end))
        model = next((phrase for phrase in phrases if phrase in models), ())
        found.update(models.get(model, ()))
        end -= len(model) or 1
    return found


@cache
def _models() -> dict[_Words, set[str]]:
    table = files.parse_toml(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    models: dict[_Words, set[str]] = {}
    for capability, names in table.items():
        for name in names.split(","):
            models.setdefault(_words(name), set()).add(capability)
    return models
