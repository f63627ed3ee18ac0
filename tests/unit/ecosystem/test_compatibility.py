import pytest

from dlstrata.ecosystem import compatibility


@pytest.mark.parametrize(
    ("package", "releases", "torch", "fitting"),
    [
        ("torchtext", "0.6.0 0.7.0 0.8.1", "1.4.0", "0.6.0"),
        ("torchtext", "0.6.0 0.8.1 0.9.0 0.9.1 0.10.0", "1.8.1", "0.6.0 0.9.1"),
        ("torchtext", "0.6.0 0.14.1 0.18.0", "2.8.0", "0.6.0"),
        ("torchaudio", "0.3.0 0.4.0", "1.0.1", ""),
        ("torchaudio", "0.9.1 0.10.0 0.10.1", "1.10.2", "0.10.1"),
        ("torchaudio", "0.13.1 2.7.1 2.8.0 2.9.0", "2.8.0", "2.8.0"),
    ],
)
def test_a_compiled_package_fits_only_its_own_pytorch(package, releases, torch, fitting):
    def fits(release):
        return compatibility.fits(torch, dict(compatibility.needs(package, release)).get("torch", ""))

    assert list(filter(fits, releases.split())) == fitting.split()
