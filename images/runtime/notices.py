"""Says each notice once, however many processes of one command come to the same conclusion."""

import os
import zlib

from . import MYPY
from .errors import say

if MYPY:
    from typing import Iterable  # noqa: F401


def announce(notices):
    # type: (Iterable[str]) -> None
    for notice in notices:
        letters = "".join(c for c in notice if "a" <= c <= "z" or c.isdigit())  # the same on Python 2 and 3
        mark = "%08x" % (zlib.crc32(letters.encode()) & 0xFFFFFFFF)
        said = os.environ.get("DLSTRATA_SAID", "").split()
        if mark not in said:
            say(notice)
            os.environ["DLSTRATA_SAID"] = " ".join(said + [mark])
