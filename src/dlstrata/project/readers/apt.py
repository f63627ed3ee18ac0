"""Reads lists of system packages, as Binder and Heroku take them."""

from dlstrata.project.facts import Facts
from dlstrata.project.readers import installs, specs
from dlstrata.project.readers.base import Reader


def _read(path: str, text: str, facts: Facts) -> None:
    ignored = []
    for number, line in enumerate(text.split("\n"), 1):
        words = line.partition("#")[0].lower().split()
        found = [one for word in words if (one := installs.system_package(word, path, number))]
        if len(found) == len(words):
            facts.system += specs.mark_hints(found, path, may_be_generated=False)
        else:
            ignored.append(specs.evidence(path, number, line))
    if ignored:
        more = f", and {len(ignored) - 1} more" if ignored[1:] else ""
        facts.warnings.append(f"Not honoured: {ignored[0]}{more}. Write only the names of Debian packages.")


READER = Reader("apt", r"aptfile|(apt([-_](requirements|packages))?|requirements[-_]apt)\.txt", _read)
