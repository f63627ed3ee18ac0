"""Decides whether Keras takes images with their channels first or last.

Keras read that from a file in its author's home, and its default changed. The wrong order often builds
another network with no error.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from dlstrata.planning.needs import Needs
from dlstrata.project import keras_1
from dlstrata.project.facts import Evidence, Facts, Source
from dlstrata.project.readers import keras_json

KERAS_TURNED_TO_TENSORFLOW = date(2016, 9, 19)  # Keras 1.1.0 also turned to channels last.

_IMAGE_LAYER = re.compile(r"(?:Conv|Convolution|Pooling|Padding|UpSampling|ConvLSTM)([23])D\(")
_SETS = re.compile(r"\bset_image_(?:dim_ordering|data_format)\(")
# Such code names the order, asks for it, or gets its images from Keras in whichever order is set.
_NAMES = re.compile(r"(?:dim_ordering|data_format) ?[=(]")
_GETS_IMAGES = re.compile(r"\bcifar10{1,2}\.load_data\(|\bimg_to_array\(|\bflow_from_directory\(")
_TUPLE = r"[(\[]((?:[^()\[\]]|\[[^()\[\]]{0,9}\]){5,200})[)\]]"
_INPUT = re.compile(rf"(?:(?:input_shape|\bshape) ?= ?|\bInput\( ?){_TUPLE}", re.IGNORECASE)
_RESHAPE = re.compile(rf"\.reshape(?:\( ?)?{_TUPLE}")
_CONSTANTS = re.compile(r"\n[ \t]{0,40}(\w[\w, ]{0,120}?) ?= ?\(?(\d[\d, ]{0,60})\)?[ \t]{0,80}(?=\n)")
_HINTS = {
    "first": re.compile(
        r"BatchNormalization\([^()]{0,200}axis ?= ?1\b|concat_axis ?= ?1\b"
        r"|transpose\([^()]{0,40}\(?(?:2, ?0, ?1|0, ?3, ?1, ?2)\b"
    ),
    "last": re.compile(r"BatchNormalization\([^()]{0,200}axis ?= ?3\b|concat_axis ?= ?3\b|import tensorflow"),
}
_CHANNELS = re.compile(r"(?i)chan|colou?r")
_SIDE = re.compile(r"(?i)row|col|height|width|size")


@dataclass(frozen=True)
class Order:
    channels: str | None = None  # "first" or "last". With None, Keras's own default holds.
    why: Evidence | None = None
    is_of_theano: bool = False  # Whether the code counts on the defaults of Keras's time on Theano.
    doubt: str | None = None  # Set if a guess could build another network.


def decide(facts: Facts, needs: Needs) -> Order:
    if "keras" not in needs.frameworks:
        return Order(facts.channels)
    sources = [facts.sources[path] for path in sorted(needs.scope)]
    is_early = bool(facts.day and facts.day < KERAS_TURNED_TO_TENSORFLOW)
    by_date = Order("first", facts.dated_by, True) if is_early else Order()
    if facts.channels or keras_json.names_channels(facts.keras_text):
        return Order(facts.channels, is_of_theano=is_early)
    silent = [one for one in sources if not (_NAMES.search(one.code) or _SETS.search(one.code))]
    layers = [(one, match) for one in sources if (match := _IMAGE_LAYER.search(one.code))]
    if not layers or (needs.started and any(_SETS.search(one.code) for one in sources)):
        return by_date
    old = keras_1.spelling(sources)
    rank = max(int(match[1]) for _, match in layers) + 1
    constants = _constants(sources)
    signs = dict(_shapes(silent, _INPUT, rank, constants))
    signs = signs or _quoted(facts, sources)
    if not signs and old and any(one in silent for one, _ in layers):
        signs = dict(_shapes(silent, _RESHAPE, rank, constants)) or dict(_hints(silent))
    if len(signs) == 1:
        ((channels, why),) = signs.items()
        return Order(channels, why, is_early or bool(old and channels == "first"))
    unnamed = next(((one, match) for one, match in layers if one in silent), None)
    if (
        is_early
        or not old
        or not unnamed
        or (not signs and any(_GETS_IMAGES.search(s.code) for s in sources))
    ):
        return by_date
    place = unnamed[0].place(unnamed[1].start(), "an image layer of Keras 1")
    return Order(
        doubt=f"{place} builds another network with the channels first than last, and the code does not "
        "show which it means. Add --channels first if its images are shaped like (3, 32, 32), or "
        "--channels last for (32, 32, 3)."
    )


def _quoted(facts: Facts, sources: list[Source]) -> dict[str, Evidence]:
    """A README tells its reader what to put in keras.json, and some scripts write that file themselves."""
    found = dict(facts.quoted_orders)
    for source in sources:
        found |= {order: source.place(m.start(), m[0]) for order, m in keras_json.quoted_orders(source.text)}
    return found if len(found) == 1 else {}


def _constants(sources: list[Source]) -> dict[str, str]:
    """Return the names that stand for one whole number throughout."""
    found: dict[str, str] = {}
    for match in (match for one in sources for match in _CONSTANTS.finditer(one.code)):
        names, values = (part.replace(",", " ").split() for part in match.groups())
        for name, value in zip(names, values, strict=True) if len(names) == len(values) else ():
            found[name] = value if found.get(name, value) == value else name
    return found


def _shapes(
    sources: list[Source], pattern: re.Pattern[str], rank: int, constants: dict[str, str]
) -> Iterator[tuple[str, Evidence]]:
    for source in sources:
        for match in pattern.finditer(source.code):
            written = [size.strip() for size in match[1].strip(", \n").split(",")]
            sizes = [constants.get(size, size) for size in written[-rank:]]
            if len(sizes) == rank and (channels := _order_of(sizes)):
                yield channels, source.place(match.start(), f"the shape ({', '.join(written)})")


def _order_of(sizes: list[str]) -> str | None:
    first, last = (size in ("1", "3", "4") or bool(_CHANNELS.search(size)) for size in (sizes[0], sizes[-1]))
    if first == last:
        return None
    if last:
        return "last"
    # (1, 128, 9) may as well be one row of a signal that has nine channels.
    is_image = sizes[-1] == sizes[-2] or all(_SIDE.search(size) for size in sizes[-2:])
    return "first" if is_image or sizes[0] == "3" or not sizes[0].isdigit() else None


def _hints(sources: list[Source]) -> Iterator[tuple[str, Evidence]]:
    for source in sources:
        for channels, pattern in _HINTS.items():
            if match := pattern.search(source.code):
                yield channels, source.place(match.start(), " ".join(match[0].split()))
