"""Whether a stack serves a machine's GPUs, backend by backend."""

from collections.abc import Sequence
from dataclasses import dataclass

from dlstrata.ecosystem import pytorch
from dlstrata.gpus.cards import Card, Gpus
from dlstrata.gpus.support import (
    Support,
    driver_problem,
    is_dropped,
    lacks_gpu_code,
    of_wheel,
    own_wheel,
    support,
)
from dlstrata.stacks import catalog
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock
from dlstrata.versions import numeric


@dataclass(frozen=True)
class Verdict:
    file: StackFile
    host: Gpus
    support: dict[str, list[Support]]  # backend -> a verdict for each card
    toolkits: dict[str, tuple[str, str]]  # backend -> its CUDA, and the oldest driver for that

    def driver_is_too_old(self, backend: str) -> bool:
        return _is_too_old(self.host, self.toolkits[backend][1])

    @property
    def serves(self) -> bool:
        """Tell whether any backend can use a card. With no card, every stack serves the CPU."""
        return any(self.problem(backend) is None for backend in self.support)

    def usable(self, backend: str) -> list[int]:
        """Return the indices of the cards that the backend can use."""
        return _usable(self.support[backend], self.host, self.toolkits[backend][1])

    def problem(self, backend: str) -> str | None:
        """Return why the backend can use none of the cards, or None if it can."""
        stack, cards, (cuda, driver) = self.file.stack, self.host.cards, self.toolkits[backend]
        if not cards or self.usable(backend):
            return None
        if undriven := self._undriven():
            return f"Driver {self.host.driver} cannot drive {_names(cards)}: {undriven}"
        if set(self.support[backend]) != {"unsafe"}:
            return f"CUDA {cuda} needs driver {driver}, and the host has {self.host.driver}"
        if lacks_gpu_code(stack, self.file.lock(), backend):
            if backend == "theano":
                return f"the NumPy of {stack.name} is too old for Theano's GPU back end"
            return f"the {backend} of {stack.name} is a build for the CPU"
        return f"{backend} on CUDA {cuda} cannot safely use {_names(cards)}"

    def advice(self, backends: list[str] | tuple[str, ...]) -> list[str]:
        """Return a line for each problem, with its cure."""
        lines = []
        for backend in backends:
            usable = self.usable(backend)
            if problem := self.problem(backend):
                lines.append(f"{problem}." if self._undriven() else f"{problem}. {self._cure(backend)}")
            elif len(usable) < len(self.host.cards):
                others = tuple(card for index, card in enumerate(self.host.cards) if index not in usable)
                devices = ",".join(map(str, usable))
                lines.append(
                    f"{backend} on CUDA {self.toolkits[backend][0]} cannot safely use {_names(others)}. "
                    f"Give it the others: docker run --gpus '\"device={devices}\"'"
                )
        return list(dict.fromkeys(lines))

    def _undriven(self) -> str | None:
        """Return the cause and the cure if the driver serves none of the cards."""
        problems = [driver_problem(card.capability, self.host.driver) for card in self.host.cards]
        return problems[0] if all(problems) else None

    def _cure(self, backend: str) -> str:
        others = [judge(f, f.lock(), self.host) for f in catalog.shipped() if backend in f.stack.backends]
        others.sort(
            key=lambda v: (
                catalog.difference(self.file.stack, v.file.stack, backend),
                v.file.stack.needs_base,
            )
        )
        if other := next((v.file for v in others if v.usable(backend)), None):
            upgrade = "Use" if set(self.support[backend]) == {"unsafe"} else "Upgrade the driver, or use"
            return f"{upgrade}: invoke build {other.build_options}"
        capabilities = [card.capability for card in self.host.cards]
        # The driver that another stack needs may be one that has dropped the card.
        possible = (v for v in others if set(v.support[backend]) != {"unsafe"})
        if other := next((v.file for v in possible if not _has_dropped(v.file, capabilities)), None):
            return (
                f"Install driver {other.stack.driver} or newer, and use: invoke build {other.build_options}"
            )
        return f"No stack runs {backend} on it; {backend}-cpu computes correctly."


def judge(file: StackFile, lock: Lock, host: Gpus) -> Verdict:
    table = support(file.stack, lock) if host.cards else {name: {} for name in file.stack.backends}
    by_card: dict[str, list[Support]] = {
        backend: [known.get(card.capability or "", "unsafe") for card in host.cards]
        for backend, known in table.items()
    }
    toolkits = {name: own_wheel(lock, name) or file.stack for name in table}
    return Verdict(file, host, by_card, {name: (one.cuda, one.driver) for name, one in toolkits.items()})


def usable_by_pytorch(version: str, host: Gpus) -> list[int]:
    """Return the indices of the cards that a release can use."""
    if not (host.cards and (wheel := pytorch.wheel(version))):
        return []
    known = of_wheel(wheel)
    return _usable([known.get(card.capability or "", "unsafe") for card in host.cards], host, wheel.driver)


def _usable(verdicts: Sequence[Support], host: Gpus, driver: str) -> list[int]:
    safe = [index for index, verdict in enumerate(verdicts) if verdict != "unsafe"]
    driven = [index for index in safe if not driver_problem(host.cards[index].capability, host.driver)]
    return [] if _is_too_old(host, driver) else driven


def _is_too_old(host: Gpus, driver: str) -> bool:
    have = numeric(host.driver) if host.driver else ()
    # `--driver 535` stands for the whole 535 series.
    return have < numeric(driver)[: len(have)]


def _has_dropped(file: StackFile, capabilities: list[str | None]) -> bool:
    return all(is_dropped(one, file.stack.driver) for one in capabilities)


def _names(cards: tuple[Card, ...]) -> str:
    return " or ".join(dict.fromkeys(map(str, cards)))
