"""Downloads Debian's package index, and checks it against the archive's signature."""

import hashlib
import lzma
import os
from pathlib import Path

import requests

from dlstrata.downloads import mirrors
from dlstrata.errors import BadInput, Failed, Unavailable

_INDEX = "main/binary-amd64/Packages.xz"
# Debian's public keys for bookworm, from its package debian-archive-keyring. They expire in January 2031.
_KEYS = Path(__file__).with_name("debian-keys.asc")
_OWN_KEYS = "DLSTRATA_APT_KEYRING"


def keyring() -> Path:
    return Path(os.environ.get(_OWN_KEYS) or _KEYS)


def download(source: mirrors.Source) -> str:
    from debian.deb822 import Release  # It is slow to import.

    try:
        with source.session() as session:
            signed, packed = (_get(session, source, name) for name in ("InRelease", _INDEX))
    except requests.RequestException as error:
        raise Unavailable(
            f"Cannot read Debian's package index: {error}. Check the network and {source.setting}."
        ) from None
    release = Release(_verified(signed, source))
    listed = {(entry["name"], entry["sha256"]) for entry in release.get("SHA256", ())}
    if (
        release.get("Codename") != mirrors.DEBIAN
        or (_INDEX, hashlib.sha256(packed).hexdigest()) not in listed
    ):
        raise Failed(
            f"The package index at {source.url} is not the one that Debian signed. The mirror may be in the "
            f"middle of an update. Try again, or set {source.setting} to another one."
        )
    return lzma.decompress(packed).decode(errors="replace")


def _get(session: requests.Session, source: mirrors.Source, name: str) -> bytes:
    answer = session.get(f"{source.url}dists/{mirrors.DEBIAN}/{name}")
    answer.raise_for_status()
    return answer.content


def _verified(signed: bytes, source: mirrors.Source) -> str:
    import pysequoia  # It is slow to import.

    try:
        keys = pysequoia.Cert.split_file(str(keyring()))
    except RuntimeError:
        raise BadInput(f"{keyring()} is not a file of OpenPGP keys. Correct {_OWN_KEYS}.") from None
    try:
        return (pysequoia.verify(signed, lambda _: keys).bytes or b"").decode(errors="replace")
    except RuntimeError:
        raise Failed(
            f"The package index at {source.url} does not have Debian's signature. Set {source.setting} to "
            f"another mirror. If yours signs with a key of its own, set {_OWN_KEYS} to that key's file."
        ) from None
