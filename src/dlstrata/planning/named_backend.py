"""Finds the Keras backend that a project points to."""

import re
from collections.abc import Iterator
from dataclasses import replace

from dlstrata.frameworks import BACKENDS
from dlstrata.planning import channel_order
from dlstrata.planning.needs import Needs
from dlstrata.project.facts import Evidence, Facts

_ASKS_FOR_BACKEND = re.compile(r"backend\(\)|_BACKEND\b")
# Keras's module `backend` has the names that the backend in use imported, and no other's.
_THROUGH_KERAS = {
    "theano": re.compile(r"\b(?:K|KB|backend)\.theano(?:_backend)?\b"),
    "tensorflow": re.compile(r"\b(?:K|KB|backend)\.(?:tf|tensorflow_backend|[gs]et_session)\b"),
}

Named = tuple[str, Evidence]


def find(facts: Facts, needs: Needs, order: channel_order.Order) -> Named | tuple[None, None]:
    """Return the backend with the strongest sign, and that sign."""
    return next(_signs(facts, needs, order), (None, None))


def _signs(facts: Facts, needs: Needs, order: channel_order.Order) -> Iterator[Named]:
    sources = [source for path, source in facts.sources.items() if path in needs.scope]
    uses_keras = "keras" in needs.frameworks
    if "pytorch" in needs.frameworks and not (uses_keras or needs.trains):
        yield "pytorch", needs.frameworks["pytorch"][0]
    yield from (source.backend for source in sources if source.backend)
    yield from facts.backends if uses_keras else ()
    # Code that asks Keras for its backend uses each one only for that case.
    committed = [source for source in sources if not _ASKS_FOR_BACKEND.search(source.code)]
    imported = [(name, needs.demands[name, ""]) for name in BACKENDS if (name, "") in needs.demands]
    yield from ((name, places[0]) for name, places in sorted(imported, key=lambda item: -len(item[1])))
    for source in committed if uses_keras else ():
        for name, pattern in _THROUGH_KERAS.items():
            if found := pattern.search(source.code):
                yield name, source.place(found.start(), found[0])
    hints = [one for one in facts.backend_hints if uses_keras and needs.is_concerned(one[1].file)]
    if len({name for name, _ in hints}) == 1:
        yield hints[0]
    for name, places in needs.frameworks.items():
        if name in BACKENDS and facts.sources[places[0].file] in committed:
            yield name, places[0]
    if facts.theanorc:
        yield "theano", Evidence(facts.theanorc, 1, "Theano's settings")
    declared = {one.name: one.evidence for one in needs.declared if one.name in BACKENDS}
    yield from declared.items() if len(declared) == 1 else ()
    for source in committed if uses_keras else ():
        if found := re.search(r"""environ\[['"]THEANO_FLAGS""", source.text):
            yield "theano", source.place(found.start(), "THEANO_FLAGS")
    is_early = facts.day and facts.day < channel_order.KERAS_TURNED_TO_TENSORFLOW
    if place := (facts.dated_by if is_early else order.is_of_theano and order.why):
        yield "theano", replace(place, text=f"{place.text}, from when Keras ran on Theano")
