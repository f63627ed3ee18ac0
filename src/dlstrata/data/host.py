"""Facts about a machine."""

import re
from dataclasses import dataclass

from dlstrata.errors import BadInput

# The first match wins. For --gpu, and for drivers before 510, whose nvidia-smi cannot tell the capability.
_CARDS = {
    "12.0": r"rtx ?50[5-9]0|rtx ?pro.*blackwell|rtx ?pro ?\d{4}",
    "10.3": r"\bg?b300",
    "10.0": r"\bg?b[12]00",
    "9.0": r"\bg?h(100|200|800|20)\b",
    "8.9": r"rtx ?40[5-9]0|\bl40?s?\b|\bl20\b|\bada\b",
    "8.0": r"\ba(100|800|30)\b",
    "8.6": r"rtx ?30[5-9]0|rtx ?2050|rtx ?a\d{3,4}|\ba(2|10g?|16|40|[2-6][05]00)\b|mx ?570",
    "7.5": r"rtx ?20[6-8]0|gtx ?16\d0|\bt4\b|titan rtx|quadro rtx|\bt([456]|10|12|20)00\b|mx ?[45]50",
    "7.0": r"\bg?v100|titan v\b",
    "6.0": r"\bg?p100\b",
    "6.1": r"gtx? ?10[1-8]0|titan xp|titan x.*pascal|nvidia titan x$|\bp(40?|[4-6]?\d{3})\b|mx ?[123][35]0",
    "5.2": r"gtx ?9[5-8]0(?!m)|gtx ?9(65|70|80)m|titan x\b|\bm(4|6|40|60|[2-6]000)\b",
    "5.0": r"gtx ?7(45|50)|\b[89][3-6]0mx?\b|\bk(620|1200|2200)\b|\bm10\b|mx ?1[13]0",
    "3.7": r"\bk80\b",
    "3.5": r"gtx ?780|gtx ?titan( black| z)?$|\bk(20|40)[a-z]*\b|\bk6000\b|gt ?7[123]0\b|\b920m\b",
    "3.0": r"gtx? ?6[4-9]0|gtx? ?7[4-7][05]|\bk(10|520|[245]000|4200)\b",
    "2.0": r"gtx ?[45][78]0|\b[cm]20[5-9][05]\b",
}


@dataclass(frozen=True)
class Card:
    name: str
    capability: str | None  # None where neither the driver nor the table knows it

    def __str__(self) -> str:
        known = (
            f" (compute {self.capability})" if self.capability and self.capability not in self.name else ""
        )
        return self.name + known


@dataclass(frozen=True)
class Gpus:
    cards: tuple[Card, ...] = ()
    driver: str | None = None
    problem: str | None = None  # what nvidia-smi said, if it is there and failed
    slow: bool = False


@dataclass(frozen=True)
class EngineFacts:
    version: str
    architecture: str
    is_local: bool
    builds: bool
    gpu_support: str | None
    free: int | None  # bytes


@dataclass(frozen=True)
class Host:
    engine: EngineFacts | str  # or why there is none
    gpus: Gpus
    avx: bool | None
    architecture: str
    store_free: int


def capability_of(name: str) -> str | None:
    plain = re.sub(r"[\s_-]+", " ", name.strip().lower())
    return next((capability for capability, pattern in _CARDS.items() if re.search(pattern, plain)), None)


def card_named(text: str) -> Card:
    number = re.fullmatch(r"(\d{1,2})\.(\d)|(?:sm|compute)_?(\d{1,2})(\d)", text.strip().lower(), re.ASCII)
    if number:
        capability = ".".join(str(int(part)) for part in number.groups() if part)
        return Card(f"compute {capability}", capability)
    known = capability_of(text) or capability_of(f"gtx {text}") or capability_of(f"rtx {text}")
    if known is None:
        raise BadInput(
            f"The card {text!r} is unknown. Give its compute capability, as in --gpu 8.6; "
            "`nvidia-smi --query-gpu=compute_cap --format=csv` prints it."
        )
    return Card(text.strip(), known)
