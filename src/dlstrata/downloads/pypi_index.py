"""Lists a project's files on a PyPI mirror."""

import re

import requests
from packaging.utils import canonicalize_name
from pypi_simple import ACCEPT_ANY, DistributionPackage, ProjectPage, UnsupportedContentTypeError

from dlstrata.downloads import mirrors
from dlstrata.errors import Unavailable

# A package may have no files, but then its page asks for nothing and links to nothing.
_ANOTHER_PAGE = re.compile(r"<(a|form|input|script|iframe)\b|http-equiv|log ?in|sign ?in", re.IGNORECASE)


def files_of(name: str, source: mirrors.Source, session: requests.Session) -> list[DistributionPackage]:
    answer = session.get(f"{source.url}{canonicalize_name(name)}/", headers={"Accept": ACCEPT_ANY})
    if answer.status_code == 404:
        return []
    answer.raise_for_status()
    try:
        found = [file for file in ProjectPage.from_response(answer, name).packages if file.version]
        is_an_index = found or not _ANOTHER_PAGE.search(answer.text.replace(canonicalize_name(name), ""))
    except (UnsupportedContentTypeError, ValueError):
        is_an_index = False
    if not is_an_index:
        raise Unavailable(
            f"{source.url} does not answer like an index, and may want a login. Check {source.setting}."
        )
    return found
