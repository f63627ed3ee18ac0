"""Writes an image as an OCI layout, which a separate BuildKit can build FROM, and Apptainer can convert."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path
from posixpath import dirname, join, normpath
from typing import IO, Any

from dlstrata.downloads.store import sha256_of

_TYPE = "application/vnd.oci.image."


def write_layout(saved: IO[bytes], folder: Path) -> str:
    """Write the layout of what `docker save` gives, and return the digest of the image's manifest.

    Engines before 25 do not save an OCI layout themselves.
    """
    blobs = folder / "blobs" / "sha256"
    blobs.mkdir(parents=True)
    found: dict[str, Path] = {}
    links = {}
    with tarfile.open(fileobj=saved, mode="r|") as archive:
        for member in archive:
            if member.issym():  # a layer that occurs twice
                links[member.name] = normpath(join(dirname(member.name), member.linkname))
            elif member.isfile() and (source := archive.extractfile(member)):
                with (blobs / "part").open("wb") as stream:
                    shutil.copyfileobj(source, stream, 1 << 20)
                found[member.name] = (blobs / "part").replace(blobs / sha256_of(blobs / "part"))

    (image,) = json.loads(found["manifest.json"].read_bytes())
    return describe(
        folder,
        _without_unset(found[image["Config"]]),
        [found[links.get(name, name)] for name in image["Layers"]],
    )


def _without_unset(path: Path) -> Path:
    """Return a config that lists no variable without a value. Apptainer would empty the caller's own."""
    config = json.loads(path.read_bytes())
    listed = (config.get("config") or {}).get("Env") or []
    if all("=" in text for text in listed):
        return path
    config["config"]["Env"] = [text for text in listed if "=" in text]
    return _added(path.parent, config)


def _added(blobs: Path, document: object) -> Path:
    content = json.dumps(document).encode()
    path = blobs / hashlib.sha256(content).hexdigest()
    path.write_bytes(content)
    return path


def describe(folder: Path, config: Path, layers: list[Path]) -> str:
    """Complete a layout that has its blobs, and return the digest of the image's manifest."""

    def layer(path: Path) -> dict[str, Any]:
        with path.open("rb") as stream:
            packing = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}.get(stream.read(2), "")
        return _descriptor(f"layer.v1.tar{packing}", path)

    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_TYPE}manifest.v1+json",
        "config": _descriptor("config.v1+json", config),
        "layers": [layer(path) for path in layers],
    }
    path = _added(config.parent, manifest)
    index = {"schemaVersion": 2, "manifests": [_descriptor("manifest.v1+json", path)]}
    (folder / "index.json").write_text(json.dumps(index))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return f"sha256:{path.name}"


def _descriptor(kind: str, path: Path) -> dict[str, Any]:
    return {"mediaType": _TYPE + kind, "digest": f"sha256:{path.name}", "size": path.stat().st_size}
