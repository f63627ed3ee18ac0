"""A setup command cannot leave the image's SciPy and h5py on a NumPy that is too old for them."""

import pytest

from dlstrata.errors import BadInput
from dlstrata.running import setup_numpy

SITE = "/opt/conda/lib/python3.6/site-packages"
HELD = {"numpy": "1.16.6", "scipy": "1.5.3", "h5py": "2.10.0"}


def check(*names):
    written = {f"{SITE}/numpy-1.16.6.dist-info": "deleted", **{f"{SITE}/{name}": "added" for name in names}}
    setup_numpy.check("pip install .", written, HELD)


@pytest.mark.parametrize(
    ("names", "left"),
    [
        (["numpy-1.11.3.dist-info"], "h5py and scipy"),
        (["numpy-1.11.3-py3.6-linux-x86_64.egg"], "h5py and scipy"),
        (["numpy-1.11.3.dist-info", "scipy-0.18.1.dist-info"], "h5py"),
    ],
)
def test_an_earlier_series_is_refused_with_its_cure(names, left):
    with pytest.raises(BadInput, match=rf"image's {left}, which .* --packages numpy==1\.11\.3,"):
        check(*names)


@pytest.mark.parametrize(
    "names",
    [
        ["numpy-1.16.2.dist-info"],
        ["numpy-1.19.5.dist-info"],
        ["numpydoc-0.9.dist-info"],
        ["numpy-1.11.3.dist-info", "scipy-0.18.1.dist-info", "h5py-2.7.1.dist-info"],
    ],
)
def test_what_still_works_together_passes(names):
    check(*names)
