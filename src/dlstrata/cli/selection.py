"""Parses the options that several tasks share: which stack, image, machine or packages are meant."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dlstrata.errors import BadInput
from dlstrata.gpus.cards import Gpus, card_named
from dlstrata.stacks import catalog, variant
from dlstrata.stacks.loader import StackFile


@dataclass(frozen=True)
class Target:
    name: str
    image: Callable[[], str]  # It is called later, so that an error for one stack does not stop the others.
    cure: str
    own_stack: Path | None = None


def flags(**options: str | None) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def targets(
    image: str | None,
    cuda: str | None,
    cudnn: str | None,
    stack: str | None,
    everything: bool,
    backends: str | None,
    extras: str | None,
    base: str | None,
) -> list[Target]:
    if image is not None:
        if everything or flags(
            cuda=cuda, cudnn=cudnn, stack=stack, backends=backends, extras=extras, base=base
        ):
            raise BadInput("--image names the image itself. Leave out the options that choose a stack.")
        name = variant.reference(image, "--image")
        return [Target(name, lambda: name, "Pull or build it first.")]

    def target(file: StackFile) -> Target:
        # Any base gives the same tag, so a stack that must have one need not name it again.
        on = base or ("REF" if file.stack.needs_base else None)
        command = " ".join(["invoke build", file.option, *flags(backends=backends, extras=extras, base=on)])
        return Target(
            file.stack.name,
            lambda: variant.choose(file, backends, extras, on and "any").tag,
            f"Run: {command}",
            None if file.shipped else file.path,
        )

    return [target(file) for file in catalog.select(cuda, cudnn, stack, everything)]


def os_image(os: str | None, base: str | None) -> str | None:
    if base is not None and os is not None:
        raise BadInput("--base brings its own system, so it cannot go with --os. Leave one of them out.")
    return None if os is None else variant.reference(os, "--os")


def split_packages(given: list[str]) -> list[str]:
    """Split at the commas between requirements, but not at those in a>1,<2 or a[x,y]."""
    return [one for text in given for one in re.split(r",(?=\s*[A-Za-z./])(?![^\[]{0,300}\])", text)]


def other_machine(cards: list[str] | None, driver: str | None) -> Gpus | None:
    if driver is not None and not (cards and re.fullmatch(r"\d+(\.\d+)*", driver, re.ASCII)):
        raise BadInput("--driver takes a version such as 535.104, and goes with --gpu.")
    return Gpus(tuple(map(card_named, cards)), driver) if cards else None


def one_stack(cuda: str | None, cudnn: str | None, stack: str | None) -> StackFile | None:
    return (
        None if (cuda, cudnn, stack) == (None, None, None) else catalog.select(cuda, cudnn, stack, False)[0]
    )
