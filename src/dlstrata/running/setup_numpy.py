"""Refuses a --setup command that puts an older NumPy under the packages that were built for the image's."""

import re
from collections.abc import Mapping

from dlstrata.ecosystem.compatibility import BUILT_ON_NUMPY, series
from dlstrata.errors import BadInput
from dlstrata.escaping import one_line
from dlstrata.runners.interface import Change

_INSTALLED = re.compile(
    r"/opt/conda/lib/python[\d.]+/site-packages/(\w+)-(\d{1,4}\.\d{1,4}(?:\.\d{1,4})?)[^/]*\.(?:dist-info|egg-info|egg)"
)


def check(command: str, written: Mapping[str, Change], held: Mapping[str, str]) -> None:
    """`held` has the image's versions. pip only warns of this, and the packages then fail to import."""
    added = (_INSTALLED.fullmatch(path) for path, change in written.items() if change != "deleted")
    installed = {found[1].lower(): found[2] for found in added if found}
    numpy = installed.get("numpy")
    if not (numpy and "numpy" in held and series(numpy) < series(held["numpy"])):
        return
    if left := sorted(BUILT_ON_NUMPY.intersection(held) - installed.keys()):
        message = (
            f"The setup command `{command}` replaced NumPy {held['numpy']} with {numpy}, under the image's "
            f"{' and '.join(left)}, which may then fail to import. Add --packages numpy=={numpy}, which "
            "moves them with it, or keep the command from installing NumPy, as with pip's --no-deps."
        )
        raise BadInput(one_line(message))
