"""Whether a stack serves a machine's GPUs, backend by backend."""

from dataclasses import dataclass

from dlstrata.gpus.cards import Card, Gpus
from dlstrata.gpus.support import Support, driver_problem, is_dropped, lacks_gpu_code, support
from dlstrata.stacks import catalog
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock
from dlstrata.versions import numeric


@dataclass(frozen=True)
class Verdict:
    file: StackFile
    host: Gpus
    support: dict[str, list[Support]]  # backend -> a verdict for each card

    @property
    def driver_is_too_old(self) -> bool:
        have = numeric(self.host.driver) if self.host.driver else ()
        # `--driver 535` stands for the whole 535 series.
        return have < numeric(self.file.stack.driver)[: len(have)]

    @property
    def serves(self) -> bool:
        """Tell whether any backend can use a card. With no card, every stack serves the CPU."""
        return any(self.problem(backend) is None for backend in self.support)

    def usable(self, backend: str) -> list[int]:
        """Return the indices of the cards that the backend can use."""
        safe = [index for index, verdict in enumerate(self.support[backend]) if verdict != "unsafe"]
        driven = [i for i in safe if not driver_problem(self.host.cards[i].capability, self.host.driver)]
        return [] if self.driver_is_too_old else driven

    def problem(self, backend: str) -> str | None:
        """Return why the backend can use none of the cards, or None if it can."""
        stack, cards = self.file.stack, self.host.cards
        if not cards or self.usable(backend):
            return None
        if undriven := self._undriven():
            return f"Driver {self.host.driver} cannot drive {_names(cards)}: {undriven}"
        if set(self.support[backend]) != {"unsafe"}:
            return f"CUDA {stack.cuda} needs driver {stack.driver}, and the host has {self.host.driver}"
        if lacks_gpu_code(stack, self.file.lock(), backend):
            if backend == "theano":
                return f"the NumPy of {stack.name} is too old for Theano's GPU back end"
            return f"the {backend} of {stack.name} is a build for the CPU"
        return f"{backend} on CUDA {stack.cuda} cannot safely use {_names(cards)}"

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
                    f"{backend} on CUDA {self.file.stack.cuda} cannot safely use {_names(others)}. "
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
    return Verdict(file, host, by_card)


def _has_dropped(file: StackFile, capabilities: list[str | None]) -> bool:
    return all(is_dropped(one, file.stack.driver) for one in capabilities)


def _names(cards: tuple[Card, ...]) -> str:
    return " or ".join(dict.fromkeys(map(str, cards)))
