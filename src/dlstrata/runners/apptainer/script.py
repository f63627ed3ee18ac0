"""Writes the shell text that starts a session under Apptainer. Whatever comes from a user is quoted."""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from dlstrata import files
from dlstrata.errors import BadInput
from dlstrata.runners.interface import Session

Quote = Callable[[str], str]
_HERE = Path(__file__).parent
_HEADER = 4096  # start.sh hashes as many bytes.
_PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)


def quote(text: str) -> str:
    """Return one word of bash for any text. It is ASCII on one line, which no editor can spoil."""
    if _PLAIN.fullmatch(text):
        return text
    if text.isascii() and text.isprintable() and "'" not in text:
        return f"'{text}'"
    escaped = (chr(b) if 32 <= b < 127 and chr(b) not in "\\'" else f"\\x{b:02x}" for b in os.fsencode(text))
    return f"$'{''.join(escaped)}'"


def array(name: str, rows: Iterable[str]) -> str:
    """Return an assignment of words that are already quoted."""
    return "".join([f"{name}=(\n", *(f"    {row}\n" for row in rows), ")\n"])


def check(session: Session) -> None:
    if session.network not in (None, "none", "host"):
        raise BadInput(f"Apptainer has no network {session.network}. Give --network none, or leave it out.")
    for source, target, _ in session.folders:
        if re.search("[\r\n]", f"{source}{target}"):
            raise BadInput(f"Apptainer cannot mount {str(source)!r} at {target!r}. Take out the line break.")


def settings(
    session: Session,
    image: Path,
    apptainer: Path | None,
    words: Quote = quote,
    more_mounts: Iterable[str] = (),
) -> str:
    """Return the variables that start.sh reads, but for `root`. `words` quotes what the user wrote."""
    check(session)
    with files.reading(image), image.open("rb") as stream:
        header = hashlib.sha256(stream.read(_HEADER)).hexdigest()
    # The image's /etc is read-only, so each settings file gets another place, which its variable then names.
    places = {
        path: f"/run/dlstrata/{hashlib.sha256(os.fsencode(text)).hexdigest()[:8]}-{posixpath.basename(path)}"
        for path, text in session.files.items()
    }
    variables = (f"{name}={places.get(value, value)}" for name, value in session.environment.items())
    mounts = (f"{quote(str(s))} {quote(t)} {'ro' if ro else 'rw'}" for s, t, ro in session.folders)
    plain = {
        "image": str(image),
        "image_header": header,
        "apptainer": str(apptainer or ""),
        "workdir": session.workdir,
        "network": session.network or "host",
        "gpus": "yes" if session.gpus else "no",
        "cache_name": session.cache_volume or "any",
    }
    return "".join(
        [
            *(f"{name}={quote(value)}\n" for name, value in plain.items()),
            array("command", [" ".join(map(words, session.command))]),
            array("variables", map(words, variables)),
            array("mounts", [*more_mounts, *mounts]),
            array("orders", (quote(f"file {places[path]}={text}") for path, text in session.files.items())),
        ]
    )


def functions() -> str:
    """Return start.sh, and the program that it starts in the container."""
    init = (_HERE / "init.py").read_text()
    return f"{(_HERE / 'start.sh').read_text()}\nIFS= read -r -d '' init <<'PYTHON'\n{init}PYTHON\n"
