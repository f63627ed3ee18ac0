"""What a scheduler's job is promised: a GPU, and only the cards that it was given."""

import os
import re

from .. import MYPY
from ..process import started
from . import driver

if MYPY:
    from typing import Dict, List, Mapping, MutableMapping, Optional, Tuple  # noqa: F401

REQUIRE_GPU, CARDS = "DLSTRATA_REQUIRE_GPU", "DLSTRATA_CARDS"
VISIBLE, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
# The id of the first process whose framework was given the GPU.
ON_GPU = "DLSTRATA_ON_GPU"
MOVED = "The code names a card that this job does not have, so it gets one of the job's own."
# The driver stops reading at this entry. It tells a child that the numbers before it are cards, not places.
_MAPPED = ",-1"
_NAMED = ("GPU-", "MIG-")


def in_apptainer(env):
    # type: (Mapping[str, str]) -> bool
    return (
        "APPTAINER_CONTAINER" in env
        or "SINGULARITY_CONTAINER" in env
        or os.path.isdir("/.singularity.d/libs")
    )


def requires_gpu(env):
    # type: (Mapping[str, str]) -> bool
    return env.get(REQUIRE_GPU, "").strip() not in ("", "0")


def may_leave_gpu(env):
    # type: (Mapping[str, str]) -> bool
    """Tell whether this process is a helper, such as a data loader, that may choose the CPU.

    In a job, the child of a shell or of a launcher is none, since it may be the training itself.
    """
    if requires_gpu(env):
        return env.get(ON_GPU, "") not in ("", str(os.getpid()))
    return started.is_child(env)


def _entries(value):
    # type: (str) -> List[str]
    """Read a list of cards as the driver does, up to the first entry that names none."""
    found = []
    for entry in value.split(","):
        name = re.match(r"\s*(?:\+?0*(\d{1,9})|((?:GPU|MIG)-\S+))", entry)
        if not name:
            break
        found.append(name.group(1) or name.group(2))
    return found


def fit(numbers, count):
    # type: (List[int], int) -> List[int]
    """Move numbers onto `count` cards, each to one that is still free. Those left over are dropped."""
    places = []  # type: List[int]
    for number in numbers:
        free = [place % count for place in range(number, number + count) if place % count not in places]
        places += free[:1]
    return places


def places(value, cards):
    # type: (Optional[str], List[str]) -> Tuple[List[int], bool]
    """Return the places among the job's cards that a value means, and whether it asks for other cards."""
    asked = cards if value is None else _entries(value)
    if asked == cards or (str(value).endswith(_MAPPED) and set(asked) <= set(cards)):
        return [cards.index(entry) for entry in sorted(set(asked), key=asked.index)], False
    numbers = []
    for entry in asked:
        # A number that is no place may be one that the script took from the scheduler's own list.
        own = [
            place
            for place, card in enumerate(cards)
            if card == entry or (entry.startswith(_NAMED) and card.startswith(entry))
        ]
        number = int(entry) if entry.isdigit() else len(cards)
        numbers.append(own[0] if own and number >= len(cards) else number)
    fitted = fit(numbers, len(cards))
    return fitted, bool(cards) and fitted != numbers


def cards(env):
    # type: (Mapping[str, str]) -> List[str]
    return _entries(env.get(CARDS, ""))


def for_the_driver(env):
    # type: (Mapping[str, str]) -> Dict[str, str]
    """Return the variables that keep a process to the job's cards. A second pass changes nothing."""
    own = cards(env)
    meant = places(env.get(VISIBLE), own)[0]
    value = ",".join(own[place] for place in meant)
    if places(value, own) != (meant, False):
        value += _MAPPED
    if not meant:
        value = "-1" if env.get(VISIBLE) else ""
    # Slurm numbers the cards in this order.
    return {VISIBLE: value, ORDER: "PCI_BUS_ID"}


def for_the_script(env):
    # type: (Mapping[str, str]) -> str
    """Return CUDA_VISIBLE_DEVICES without our mark, since scripts count its entries."""
    value = env.get(VISIBLE, env[CARDS])
    meant = places(value, cards(env))[0]
    return ",".join(map(str, meant)) if meant and value.endswith(_MAPPED) else value


def is_moved(env):
    # type: (Mapping[str, str]) -> bool
    return places(env.get(VISIBLE), cards(env))[1]


def learn_cards(env):
    # type: (MutableMapping[str, str]) -> None
    """Set DLSTRATA_CARDS from Slurm's variables, for an image that was started by hand in a job."""
    if CARDS in env or "SLURM_JOB_ID" not in env or not in_apptainer(env):
        return
    visible = _entries(env.get(VISIBLE, ""))
    given = _entries(env.get("SLURM_STEP_GPUS") or env.get("SLURM_JOB_GPUS", ""))
    if not given or any(entry.startswith(_NAMED) for entry in visible):
        given = visible
    elif given != [str(place) for place in range(len(given))]:
        # Slurm lists the node's numbers. Where cgroups hide the other cards, the driver counts from 0.
        every = driver.probe(env={name: env[name] for name in env if name != VISIBLE}, is_recorded=False)
        if 0 < len(every["cards"]) <= len(given):
            given = [str(place) for place in range(len(every["cards"]))]
    if given:
        # A task may have been bound to some of the job's cards.
        env[CARDS] = ",".join(visible if visible and set(visible) <= set(given) else given)
