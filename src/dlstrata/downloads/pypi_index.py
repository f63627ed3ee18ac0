"""Lists a project's files on a PyPI mirror."""

import requests
from pypi_simple import DistributionPackage, NoSuchProjectError, PyPISimple, UnsupportedContentTypeError

from dlstrata.downloads import mirrors
from dlstrata.errors import Unavailable


def files_of(name: str, source: mirrors.Source, session: requests.Session) -> list[DistributionPackage]:
    try:
        return PyPISimple(source.url, session=session).get_project_page(name).packages
    except NoSuchProjectError:
        return []
    except (UnsupportedContentTypeError, ValueError):
        raise Unavailable(
            f"{source.url} does not answer like a package index. Check {source.setting}."
        ) from None
