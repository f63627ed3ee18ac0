"""Tells code for Keras 1 by its spelling. Keras 2 accepts that, but does not always compute the same."""

import re
from collections.abc import Iterable

from dlstrata.project.facts import Evidence, Source

_FIRST = re.compile(
    r"[(,]\s{0,80}"
    r"(?:border_mode|nb_(?:filter|row)|[WUb]_regularizer|dropout_[WU]|samples_per_epoch|dim_ordering) ?=(?!=)"
    r"|\bConv(?:olution)?2D\(\s{0,80}\w{1,40} ?, ?\w{1,40} ?, ?\w{1,40} ?[,)]"
    r"|\bEmbedding\([^()]{0,300}\bdropout ?="
)
_SECOND = re.compile(
    r"[(,]\s{0,80}(?:kernel_(?:size|initializer|regularizer)|data_format|steps_per_epoch|units) ?=(?!=)"
    r"|\bConv(?:olution)?2D\(\s{0,80}\w{1,40} ?, ?\("
    r"|\.fit(?:_generator)?\([^()]{0,300}\bepochs ?="
)


def spelling(sources: Iterable[Source]) -> Evidence | None:
    """Return a place that is spelled for Keras 1, unless another one is spelled for Keras 2."""
    own = [one for one in sources if any(name.name.partition(".")[0] == "keras" for name in one.imports)]
    if any(_SECOND.search(one.code) for one in own):
        return None
    found = ((one, _FIRST.search(one.code)) for one in own)
    return next((one.place(match.end(), "written for Keras 1") for one, match in found if match), None)
