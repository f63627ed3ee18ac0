"""PyTorch's releases, and the behaviours that each later one has lost. The facts are in pytorch.toml."""

import runpy
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from dlstrata import files, paths
from dlstrata.ecosystem.compatibility import series

_DATA = files.parse_toml(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Wheel:
    """A release that dlstrata installs."""

    version: str
    day: date
    pythons: list[str]
    torchvision: str
    cuda: str
    cudnn: str
    sass: list[str]
    ptx: list[str]

    @property
    def driver_cuda(self) -> str:
        return str(_DATA["cuda"][self.cuda]["driver_cuda"])

    @property
    def driver(self) -> str:
        return str(_DATA["cuda"][self.cuda]["driver"])

    @property
    def newest_card(self) -> str:
        return str(_DATA["cuda"][self.cuda]["newest_card"])


WHEELS = [Wheel(version, **facts) for version, facts in _DATA["releases"].items()]
# The last release of each series, in order, with the day on which the series began.
DAYS: Mapping[str, date] = dict(
    sorted(
        (_DATA["other_releases"] | {one.version: one.day for one in WHEELS}).items(), key=lambda item: item[1]
    )
)
# The releases on which the hooks are tested, and which therefore stand in for earlier ones.
STAND_INS = ("1.0.1", "1.4.0", "1.13.1", "2.8.0")
# These are pure Python, and run on any PyTorch. Each has the day on which it came out.
PURE_TORCHVISION = {
    "0.1.9": date.min,
    "0.2.0": date(2017, 12, 5),
    "0.2.1": date(2018, 4, 24),
    "0.2.2.post3": date(2019, 2, 27),
}
_BEST_KNOWN = ("integer-division", "byte-comparisons", "grid-corners", "scheduler-order", "zero-grad")


def wheel(version: str) -> Wheel | None:
    """Return the facts of a version's series."""
    return next((one for one in WHEELS if series(one.version) == series(version)), None)


def short(version: str) -> str:
    """Return the name of a release's behaviour."""
    return version if version == "0.4.0" else "{}.{}".format(*series(version))


def torchvisions(version: str) -> list[str]:
    """Return the releases of torchvision that code for a PyTorch is taken to have met."""
    if series(version) <= (1, 0):
        return list(PURE_TORCHVISION)
    found = wheel(version)
    return [found.torchvision if found else f"0.{15 + series(version)[1]}.0"]  # 2.0 came with 0.15.


def restored(written_for: str, running: str) -> list[str]:
    """Return the behaviours that the hooks restore. The best known come first, and then the silent ones."""
    table = _table()
    rows = table["lost"](table["release"](written_for), table["release"](running))
    rows.sort(key=lambda row: (row.name not in _BEST_KNOWN, row.kind != table["SILENT"]))
    return [row.name for row in rows if row.kind != table["REFUSED"]]


@cache
def _table() -> dict[str, Any]:
    return runpy.run_path(str(paths.IMAGES / "runtime" / "old_pytorch" / "table.py"))
