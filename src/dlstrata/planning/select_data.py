"""Chooses the packages by which a project reads its data: Excel's reader, and NLTK's corpora."""

from dataclasses import replace

from dlstrata.doctor.data_cures import NLTK_PACKAGE
from dlstrata.ecosystem.compatibility import fits
from dlstrata.planning import downloaded_data
from dlstrata.planning.additions import Additions
from dlstrata.planning.needs import Needs

_NLTK_FOR_ITS_PACKAGE = "<3.6.6"  # Later releases read files that the package is too old to have.


def fit(needs: Needs, python: str, found: Additions) -> None:
    # xlrd 2 reads no .xlsx. Only the pandas of Python 3.7 and later turns to openpyxl for those.
    if ("xlrd" in needs.signs and fits(python, "<3.7")) or needs.imports("xlrd"):
        _limit("xlrd", "<2", found)
    if "nltk" in found.packages and (used := downloaded_data.nltk_data(needs.sources)):
        _limit("nltk", _NLTK_FOR_ITS_PACKAGE, found)
        if NLTK_PACKAGE not in found.packages:
            found.guess(NLTK_PACKAGE, next(iter(used.values())))
            found.packages[NLTK_PACKAGE] = replace(found.packages[NLTK_PACKAGE], extras=tuple(sorted(used)))


def _limit(name: str, range_: str, found: Additions) -> None:
    one = found.packages.get(name)
    if one and not (one.specifier or one.origin):
        found.packages[name] = replace(one, specifier=range_)
