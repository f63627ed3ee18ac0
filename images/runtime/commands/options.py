"""What the commands' options share."""

import argparse
import os
from typing import List, Mapping, Optional, Sequence

from .. import MYPY
from ..devices import cards, choice, driver, fast, modes
from ..errors import USAGE, Refusal
from . import jobs

if MYPY:
    from typing import NoReturn

    from ..manifest import Manifest


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: Optional[str]) -> None:
        super().__init__(prog=command, description=description, allow_abbrev=False)
        self.add_argument("--json", action="store_true", help="one JSON document on stdout")

    def add_run_options(self) -> None:
        self.add_argument("--mode", action="append", help="only these modes, separated by commas")
        self.add_argument(
            "--timeout", type=positive, default=600, help="seconds before a silent step counts as hung (600)"
        )
        self.add_argument("--fast", action="store_true", help="accept other rounding on a GPU, such as TF32")

    def error(self, message: str) -> "NoReturn":
        raise Refusal(USAGE, "{}. `{} --help` lists the options.".format(message, self.prog))


def take_fast(given: argparse.Namespace) -> bool:
    """Hand --fast on to the workers, and tell whether it is on."""
    if given.fast:
        os.environ[fast.VARIABLE] = "1"
    fast.start(os.environ)
    return fast.is_on(os.environ)


def positive(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) < 10**9:
        raise argparse.ArgumentTypeError("'{}' is not a whole number above 0".format(text))
    return int(text)


def words(values: Optional[Sequence[str]]) -> List[str]:
    return [word.strip().lower() for value in values or () for word in value.split(",")]


def pick(values: Optional[Sequence[str]], known: Sequence[str], what: str) -> List[str]:
    for word in words(values):
        if word not in known:
            raise Refusal(
                USAGE, "There is no {} '{}' here. Choose from: {}.".format(what, word, ", ".join(known))
            )
    return [name for name in known if not values or name in words(values)]


def pick_modes(outer: str, names: List[str], manifest: "Manifest") -> List[modes.Mode]:
    """Return the modes to run. `outer` is the mode before the command, as in `theano-cpu verify`."""
    chosen = [modes.named(name, manifest).name for name in names or ([outer] if outer else [])]
    if outer and chosen != [outer]:
        raise Refusal(USAGE, "--mode contradicts the mode {}. Drop one of them.".format(outer))
    return [mode for mode in modes.available(manifest) if not chosen or mode.name in chosen]


def obstacles(chosen: Sequence[modes.Mode], manifest: "Manifest") -> Mapping[str, str]:
    """Return the modes that cannot run, with the reason.

    A card that is present but broken is not a reason to skip: its checks run, and fail.
    """
    on_gpu = [mode for mode in chosen if mode.device == "gpu"]
    answer = driver.probe() if on_gpu else {}
    found = {}
    for mode in on_gpu:
        named = choice.named_cards(jobs.theano_flags(mode.name))
        indices = named or [cards.first_usable(mode.backend, answer, manifest, os.environ)]
        obstacle = cards.obstacle(mode.backend, indices, answer, manifest, os.environ)
        if cards.hidden(os.environ):
            found[mode.name] = "CUDA_VISIBLE_DEVICES hides every GPU"
        elif obstacle:
            explained = answer["cards"] or answer.get("broken")
            found[mode.name] = obstacle.cause + (". " + obstacle.cure if explained else "")
    return found
