"""Chooses what runs PyTorch code: the release that it was written for, or a later one with the hooks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dlstrata.ecosystem import pytorch
from dlstrata.ecosystem.compatibility import fits, series
from dlstrata.gpus import verdicts
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import pytorch_origin
from dlstrata.planning.needs import Needs
from dlstrata.planning.pytorch_origin import Origin
from dlstrata.project.facts import Declared
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.schema import Layer
from dlstrata.versions import exact_pin

_MOST_NAMED = 5
_NO_FFT = ("1.13.1", "8.9")  # The cuFFT of CUDA 11.7 fails on Ada.


@dataclass(frozen=True)
class Pick:
    version: str
    origin: Origin
    usable: tuple[int, ...]  # The indices of the cards that it can use.

    @property
    def is_real(self) -> bool:
        return series(self.version) == series(self.origin.version)

    @property
    def is_too_old(self) -> bool:
        return series(self.version) < series(self.origin.version)

    @property
    def behaves_as(self) -> str:
        return pytorch.short(self.version if self.is_too_old else self.origin.version)

    @property
    def restored(self) -> list[str]:
        return pytorch.restored(self.behaves_as, self.version)

    @property
    def torchvision(self) -> str:
        return pytorch.torchvisions(self.version)[-1]


def with_layer(file: StackFile) -> StackFile:
    """Return a stack with an empty layer for PyTorch, which the project's lock will fill."""
    layers = file.stack.layers | {"pytorch": Layer()}
    return replace(file, stack=file.stack.model_copy(update={"layers": layers}))


def is_supplied(given: Sequence[Declared]) -> bool:
    """Tell whether the user brings a build that dlstrata knows nothing of. It is then an ordinary package."""
    known = [*(one.version for one in pytorch.WHEELS), *(one for one in pytorch.DAYS if one < "1")]

    def is_known(one: Declared) -> bool:
        pin = exact_pin(one.specifier)
        return any(series(pin) == series(other) if pin else fits(other, one.specifier) for other in known)

    return any(one.name == "torch" and (one.origin or not is_known(one)) for one in given)


def requested(specifier: str, python: str) -> str | None:
    """Return the first release for this Python that meets a requirement."""
    pin = exact_pin(specifier)
    here = [one.version for one in pytorch.WHEELS if python in one.pythons]
    options = [pin if pin and series(pin) == series(one) else one for one in here]
    return next((one for one in options if fits(one, specifier)), None)


def pick(
    origin: Origin, needs: Needs, python: str, fixed: str | None, is_asked: bool, gpus: Gpus, cpu_only: bool
) -> Pick:
    """Take the real release if it can use the card, or else the earliest stand-in that can.

    `fixed` is a version that must stay, and `is_asked` means that the user asked for the real release.
    """
    here = [one.version for one in pytorch.WHEELS if python in one.pythons]
    real = [origin.version for one in here if series(one) == series(origin.version)]
    later = [one for one in here if one in pytorch.STAND_INS and series(one) > series(origin.version)]
    options = [fixed] if fixed else real if real and is_asked else [*real, *later] or here[-1:]
    picks = [Pick(version, origin, _usable(version, needs, gpus)) for version in options]
    return next((one for one in picks if one.usable and not cpu_only), picks[0])


def _usable(version: str, needs: Needs, gpus: Gpus) -> tuple[int, ...]:
    usable = verdicts.usable_by_pytorch(version, gpus)
    if "fft" in needs.signs:
        return tuple(index for index in usable if (version, gpus.cards[index].capability) != _NO_FFT)
    return tuple(usable)


def describe(chosen: Pick, gpus: Gpus, cpu_only: bool) -> str:
    """Say in one line which release computes, and which behaviours are restored."""
    device = gpus.cards[chosen.usable[0]].name if chosen.usable and not cpu_only else "the CPU"
    origin = chosen.origin
    why = f"The code is taken to be for {pytorch.short(origin.version)}, going by {origin.evidence}."
    if not (names := chosen.restored):
        return f"PyTorch {chosen.version} itself computes, on {device}. {why}"
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return (
        f"PyTorch {chosen.version} computes, on {device}, with the behaviour of {chosen.behaves_as}: "
        f"it restores {', '.join(names[:_MOST_NAMED])}{more}. {why}"
    )


def warnings(chosen: Pick, needs: Needs, stack: str) -> Iterator[str]:
    origin = chosen.origin
    if chosen.is_too_old:
        yield f"{origin.evidence} calls for PyTorch {origin.version}, and {stack} has only {chosen.version}."
    if other := pytorch_origin.overruled(origin, needs):
        yield f"{other} is overruled: {origin.evidence} calls for PyTorch {pytorch.short(origin.version)}."
