"""Chooses a TensorFlow for PyTorch code that only writes summaries or reads data with it.

It is an ordinary package there, and a build for the CPU. So it neither takes the card nor decides the stack.
"""

from dataclasses import dataclass

from dlstrata.ecosystem.compatibility import fits
from dlstrata.planning.needs import Needs
from dlstrata.project.facts import Declared

VARIABLE = "DLSTRATA_TENSORFLOW_AS"
_NOT_IN_COMPAT_V1 = ("tensorflow.contrib", "tensorflow.python", "tensorflow.examples")


@dataclass(frozen=True)
class Helper:
    package: str
    version: str
    behaves_as: str

    @property
    def is_real(self) -> bool:
        return self.version == self.behaves_as

    def declared(self, needs: Needs) -> Declared:
        return Declared(self.package, f"=={self.version}", needs.frameworks["tensorflow"][0])


_ON_PYTHON_3 = (Helper("tensorflow", "1.15.5", "1.15.5"), Helper("tensorflow-cpu", "2.3.4", "2.3.4"))
_BY_PYTHON = {
    "2.7": (Helper("tensorflow-cpu", "1.15.0", "1.15.0"),),
    "3.6": _ON_PYTHON_3,
    "3.7": _ON_PYTHON_3,
    # Later releases need a NumPy without np.int and the like.
    "3.9": (Helper("tensorflow-cpu", "2.14.1", "2.14.1"), Helper("tensorflow-cpu", "2.14.1", "1.15.5")),
}


def choose(needs: Needs, python: str) -> Helper | None:
    """Return the release that has the most of the names in use, if TensorFlow is only a helper."""
    if needs.frameworks.keys() != {"pytorch", "tensorflow"} or needs.trains:
        return None
    demands = {range_: places for (name, range_), places in needs.demands.items() if name == "tensorflow"}
    needs_real = any(at.text.startswith(_NOT_IN_COMPAT_V1) for places in demands.values() for at in places)
    options = [one for one in _BY_PYTHON.get(python, ()) if one.is_real or not needs_real]
    return min(
        options, key=lambda one: sum(not fits(one.behaves_as, range_) for range_ in demands), default=None
    )
