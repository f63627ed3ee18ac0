"""Fits a project's packages to its PyTorch: torch itself, torchvision, TensorBoard and Pillow."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date

from packaging.specifiers import SpecifierSet

from dlstrata.ecosystem import pytorch
from dlstrata.ecosystem.compatibility import fits, series
from dlstrata.planning.additions import Additions
from dlstrata.planning.needs import Needs
from dlstrata.planning.select_pytorch import Pick
from dlstrata.project.facts import Declared
from dlstrata.versions import exact_pin, named_version

_BEFORE_0_2_2 = date(2019, 2, 1)
_PILLOW_7 = date(2020, 1, 2)


def fit(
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


def has_later_pillow(chosen: Pick, needs: Needs, day: date | None, given: Sequence[Declared]) -> bool:
    """Tell whether the code met Pillow 7, from which on resizing is bicubic by default."""
    ranges = (one.specifier for one in (*given, *needs.declared) if one.name == "pillow" and one.specifier)
    range_ = SpecifierSet(next(ranges, ""))
    if any(bound.operator in ("==", ">=", "~=") and fits(named_version(bound), ">=7") for bound in range_):
        return True
    return "7.0.0" in range_ and (day >= _PILLOW_7 if day else series(chosen.behaves_as) > (1, 3))
