"""Tells which cards an exported image serves. The machine that exports it seldom has them."""

from collections.abc import Sequence

from dlstrata.errors import BadInput
from dlstrata.gpus import support, verdicts
from dlstrata.gpus.cards import Gpus
from dlstrata.stacks.variant import Variant

_TODAYS = {"8.0": "A100", "9.0": "H100"}


def require_served(image: Variant, backends: Sequence[str], gpus: Gpus) -> list[str]:
    """Refuse a card that none of the backends can use. Return what keeps single backends from one."""
    lines = []
    for card in gpus.cards:
        verdict = verdicts.judge(image.file, image.file.lock(), Gpus((card,)))
        advice = [line.replace("invoke build", "invoke export") for line in verdict.advice(tuple(backends))]
        if not any(map(verdict.usable, backends)):
            raise BadInput(
                "\n".join([*advice, "For an image that computes on the CPU, use --cpu-only for --gpu."])
            )
        lines += advice
    return lines


def served(image: Variant, backends: Sequence[str]) -> dict[str, list[str]]:
    """Return the compute capabilities that each backend can use."""
    table = support.support(image.file.stack, image.file.lock())
    return {
        backend: [
            card for card, verdict in table[backend].items() if verdict != "unsafe" and not image.cpu_only
        ]
        for backend in backends
    }


def describe(cards: dict[str, list[str]]) -> list[str]:
    lines = []
    for backend, known in cards.items():
        if known:
            span = " to ".join(
                dict.fromkeys(f"{one} ({support.FAMILIES[one]})" for one in (known[0], known[-1]))
            )
            lines.append(f"{backend} serves cards of compute {span}.")
        else:
            lines.append(f"{backend} computes only on the CPU.")
    return lines


def doubt(cards: dict[str, list[str]]) -> str | None:
    """Return a warning if the image does not serve a cluster's usual cards."""
    unserved = [name for card, name in _TODAYS.items() if not any(card in known for known in cards.values())]
    if not unserved:
        return None
    return (
        f"This image cannot use an {' or an '.join(unserved)}, and a job on one would stop. "
        f"Name the cluster's card, as in: --gpu {unserved[0]}"
    )
