"""Chooses what runs PyTorch code: the release that it was written for, or a later one with the hooks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from dlstrata.ecosystem import pytorch
from dlstrata.ecosystem.compatibility import fits, series
from dlstrata.gpus import verdicts
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import pytorch_origin
from dlstrata.planning.additions import Additions
from dlstrata.planning.needs import Needs
from dlstrata.planning.pytorch_origin import Origin
from dlstrata.project.facts import Declared
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.schema import Layer
from dlstrata.versions import exact_pin

_MOST_NAMED = 5
_BEFORE_0_2_2 = date(2019, 2, 1)
_PILLOW_7 = date(2020, 1, 2)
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


def has_later_pillow(chosen: Pick, needs: Needs, day: date | None, given: Sequence[Declared]) -> bool:
    """Tell whether the code met Pillow 7, from which on resizing is bicubic by default."""
    ranges = [one.specifier for one in (*given, *needs.declared) if one.name == "pillow" and one.specifier]
    if ranges and (pin := exact_pin(ranges[0])):
        return fits(pin, ">=7")
    if ranges and not fits("6.2.2", ranges[0]):
        return fits("7.0.0", ranges[0]) or fits("99", ranges[0])
    return day >= _PILLOW_7 if day else series(chosen.behaves_as) > (1, 3)


def warnings(chosen: Pick, needs: Needs, stack: str) -> Iterator[str]:
    origin = chosen.origin
    if chosen.is_too_old:
        yield f"{origin.evidence} calls for PyTorch {origin.version}, and {stack} has only {chosen.version}."
    if other := pytorch_origin.overruled(origin, needs):
        yield f"{other} is overruled: {origin.evidence} calls for PyTorch {pytorch.short(origin.version)}."


def with_packages(
    found: Additions, chosen: Pick, needs: Needs, day: date | None, held: str | None, given: Collection[str]
) -> Additions:
    """Ask for the chosen PyTorch, and for the torchvision that fits it. Neither may give way later."""
    packages = {name: one for name, one in found.packages.items() if name != "torch"}
    notes = list(found.warnings)
    if (asked := packages.get("torchvision")) and not asked.origin:
        version = _torchvision(chosen, asked, needs, day)
        if "torchvision" not in given or fits(version, asked.specifier):
            packages["torchvision"] = replace(asked, specifier=f"=={version}")
        pin = exact_pin(asked.specifier)
        if pin and series(pin) != series(version) and chosen.is_real and "torchvision" not in given:
            notes.append(f"{asked.evidence} is overruled: PyTorch {chosen.version} needs {version}.")
    if (board := packages.get("tensorboard")) and "tensorboard" in needs.signs and "tensorboard" not in given:
        packages["tensorboard"] = replace(board, specifier=">=1.15")  # PyTorch refuses an earlier one.
    if chosen.version != held:
        packages = {"torch": Declared("torch", f"=={chosen.version}", chosen.origin.evidence)} | packages
    return replace(found, packages=packages, guessed=found.guessed - {"torchvision"}, warnings=notes)


def with_early_pillow(found: Additions) -> Additions:
    """Keep undated code on the Pillow of its PyTorch's day."""
    asked = found.packages.get("pillow") or found.packages.get("torchvision")
    if asked is None or (asked.name == "pillow" and (asked.specifier or asked.origin)):
        return found
    packages = found.packages | {"pillow": Declared("pillow", "<7", asked.evidence)}
    return replace(found, packages=packages, guessed=found.guessed | {"pillow"})


def _torchvision(chosen: Pick, asked: Declared, needs: Needs, day: date | None) -> str:
    """Code from the time of the pure Python releases gets the real one, whichever PyTorch runs it."""
    ranges = [range_ for name, range_ in needs.demands if name == "torchvision" and range_]
    pin = exact_pin(asked.specifier)
    is_pinned = bool(pin) and fits(str(pin), ">=0.1.9,<0.3")
    if not is_pinned and series(chosen.behaves_as) > (1, 0):
        return chosen.torchvision
    # Code for a release before 1.0 did not meet 0.2.2, which refuses three means for a grey image.
    latest = min(day or date.max, date.max if day and series(chosen.behaves_as) >= (1, 0) else _BEFORE_0_2_2)

    def cost(version: str) -> tuple[int, bool, bool, int]:
        came = pytorch.PURE_TORCHVISION[version]
        is_other = is_pinned and not version.startswith(str(pin).partition(".post")[0])
        misses = sum(not fits(version, range_) for range_ in ranges)
        return misses, is_other, came > latest, abs((came - latest).days)

    best = min(pytorch.PURE_TORCHVISION, key=cost)
    misses = sum(not fits(chosen.torchvision, range_) for range_ in ranges)
    return chosen.torchvision if series(chosen.behaves_as) > (1, 0) and misses < cost(best)[0] else best
