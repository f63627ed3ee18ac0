"""The system layer, against a Debian mirror on loopback."""

import hashlib
import lzma

import pysequoia
import pytest
from support.mirror import Mirror

from dlstrata.build import plan
from dlstrata.downloads.store import Store
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.locking import debian, lock
from dlstrata.progress import Progress
from dlstrata.stacks import loader, variant

PACKAGES = {
    "apt": "Depends: libc6",
    "libc6": "",
    "perl-base": "Essential: yes",
    "perl": "Depends: perl-base (= 1~a)",
    "ffmpeg": "Pre-Depends: libc6 (>= 1)\nDepends: libgone | libcodec:any, blas, apt | libother",
    "libcodec": "Depends: ffmpeg",
    "libother": "",
    "openblas": "Provides: blas (= 3)",
}
INDEX, RELEASE = "/dists/bookworm/main/binary-amd64/Packages.xz", "/dists/bookworm/InRelease"


def signed(index):
    """Return an InRelease for an index, and the new key that signed it."""
    key = pysequoia.Tsk.generate("Mirror <mirror@example.invalid>")
    entry = f" {hashlib.sha256(index).hexdigest()} {len(index)} main/binary-amd64/Packages.xz"
    text = f"Codename: bookworm\nSHA256:\n{entry}\n".encode()
    return pysequoia.sign(key.signer(), text, mode=pysequoia.SignatureMode.CLEAR), str(
        key.extract_certificate()
    )


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with Mirror() as served:
        stanzas = []
        for name, fields in PACKAGES.items():
            path, content = f"pool/main/{name}_1~a_amd64.deb", name.encode()
            served.files[f"/{path}"] = content
            about = f"Filename: {path}\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}"
            stanzas.append(f"Package: {name}\nVersion: 1~a\n{about}\n{fields}".strip())
        index = lzma.compress("\n\n".join(stanzas).encode())
        served.files[INDEX] = index
        served.files[RELEASE], key = signed(index)
        (tmp_path / "key.asc").write_text(key)
        monkeypatch.setenv("DLSTRATA_APT_KEYRING", str(tmp_path / "key.asc"))
        monkeypatch.setenv("DLSTRATA_APT_MIRROR", served.url)
        monkeypatch.setenv("DLSTRATA_CACHE", str(tmp_path / "store"))
        yield served


@pytest.mark.parametrize(
    ("asked", "locked"),
    [
        ("ffmpeg", ["ffmpeg", "libcodec", "openblas"]),
        ("libav-tools", ["ffmpeg", "libcodec", "openblas"]),
        ("perl", ["perl", "perl-base"]),
    ],
)
def test_a_package_comes_with_what_the_base_lacks(mirror, asked, locked):
    assert [package.name for package in debian.resolve([asked], Progress())] == locked


def test_an_index_that_differs_from_the_signed_one_is_refused(mirror):
    mirror.files[INDEX] = lzma.compress(lzma.decompress(mirror.files[INDEX]).replace(b"1~a", b"1~b"))
    with pytest.raises(Failed, match="is not the one that Debian signed"):
        debian.resolve(["ffmpeg"], Progress())


def test_only_debians_keys_are_trusted_by_default(mirror, monkeypatch):
    monkeypatch.delenv("DLSTRATA_APT_KEYRING")
    with pytest.raises(Failed, match="does not have Debian's signature"):
        debian.resolve(["ffmpeg"], Progress())


def test_an_unknown_name_is_refused(mirror):
    with pytest.raises(BadInput, match="Debian 12 has no package ffmpg"):
        debian.resolve(["ffmpg"], Progress())


def test_the_lock_holds_hashes_and_no_address(mirror, tmp_path):
    (tmp_path / "mine.toml").write_text(
        'format = 1\nextends = "cuda9.2-cudnn7"\nlayers.system.apt = ["Perl"]'
    )
    lock.lock(loader.load(tmp_path / "mine.toml"), Progress())
    file = loader.load(tmp_path / "mine.toml")
    assert "://" not in file.lock_path.read_text()
    perl, base = (package for package in file.lock().packages if package.source == "deb")
    store = Store(tmp_path / "store", Progress(), pause=0)
    mirror.files[f"/pool/main/{perl.file}"] = b"PERL"
    with pytest.raises(Failed, match="does not match its locked SHA-256"):
        store.fetch([perl])
    del mirror.files[f"/pool/main/{base.file}"]
    with pytest.raises(Unavailable, match="Lock the stack again"):
        store.fetch([base])
    with pytest.raises(BadInput, match="do not fit a --base"):
        plan.make(variant.choose(file, None, None, "some/base"), file.lock())
