"""Small bundles, whole or damaged."""

import hashlib
import io
import json
import tarfile

from dlstrata.stacks import catalog

NINE = catalog.by_name("cuda9.2-cudnn7")
PACKAGE = "packages/" + hashlib.sha256(b"package").hexdigest()


def members():
    return {
        "stack.json": NINE.stack.model_dump_json(exclude_defaults=True).encode(),
        "stack.lock": NINE.lock_path.read_bytes(),
        "os.tar": b"system",
        PACKAGE: b"package",
    }


def index(listed, **fields):
    sums = {name: {"size": len(c), "sha256": hashlib.sha256(c).hexdigest()} for name, c in listed.items()}
    head = {"format": 1, "dlstrata": "0.0", "backends": ["theano"], "extras": []}
    return json.dumps(head | {"os": "x", "os_holds_cuda": False} | fields | {"members": sums}).encode()


def packed(entries):
    """A tar. An entry that is text is a link to that path, and one that is None is left out."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                archive.addfile(entry)
            elif content is not None:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def write(path, listed=None, held=None, **fields):
    """`listed` changes the members and the index alike, and `held` only the members."""
    whole = members() | (listed or {})
    path.write_bytes(packed({"bundle.json": index(whole, **fields), **whole, **(held or {})}))
    return path
