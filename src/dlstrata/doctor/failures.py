"""Tells the cause and the cure of a failure from its log, by the rules in rules/."""

import re

from dlstrata import escaping
from dlstrata.doctor import log_errors
from dlstrata.doctor.explanation import Context, Failure
from dlstrata.doctor.log_errors import Error
from dlstrata.doctor.rules import RULES, messages

__all__ = ["Context", "Failure", "explain"]

# TensorFlow says this of each CUDA library on a machine with no GPU, and goes on.
_OPTIONAL_LIBRARY = re.compile(r"; dlerror: .*")
_NO_CARD = re.compile(r"failed call to cuInit: .*")


def explain(log: str, context: Context | None = None) -> list[Failure]:
    """Return the failures in the order of the log, since the first often causes the others."""
    plain = escaping.without_colours(log)
    if "Traceback (most recent call last)" in plain:
        plain = _OPTIONAL_LIBRARY.sub("", plain)
    if context and context.versions:  # In our images, a GPU mode with no card stops by itself and says so.
        plain = _NO_CARD.sub("", plain)
    found = messages.find_in_log(plain)
    for error in log_errors.find(plain):
        if failure := _derive(error, context or Context()):
            found.append((error.start, failure))
    by_cure: dict[str, Failure] = {}
    for _, failure in sorted(found, key=lambda item: item[0]):
        by_cure.setdefault(failure.cure, failure)
    return list(by_cure.values())


def _derive(error: Error, context: Context) -> Failure | None:
    """Ask each rule in turn about an error that no rule for the whole log has explained."""
    for reading in error.readings():
        if messages.find_in_log(reading.text):
            return None
        if failure := next(filter(None, (rule(reading, context) for rule in RULES)), None):
            return failure
    return None
