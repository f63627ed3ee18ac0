"""compare_layers.py IMAGE IMAGE: exits 1 unless all their layers but Theano's cache have equal digests."""

import gzip
import hashlib
import io
import sys
import tarfile
from contextlib import suppress

from dlstrata.engine import Engine, Image, connect

_CACHE = tuple(f"opt/dlstrata/theano-{name}/" for name in ("cache", "gpu-cache", "kernels"))
_LARGEST_CACHE = 50_000_000


def cache_layers(engine: Engine, image: Image) -> set[str]:
    """The digests of the small layers that hold the cache, and no other file."""
    found = set()
    with engine.saved(image.id) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and member.size < _LARGEST_CACHE and (blob := archive.extractfile(member)):
                content = blob.read()
                content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
                with suppress(tarfile.ReadError), tarfile.open(fileobj=io.BytesIO(content)) as layer:
                    names = [entry.name for entry in layer if not entry.isdir()]
                    if names and all(name.startswith(_CACHE) for name in names):
                        found.add("sha256:" + hashlib.sha256(content).hexdigest())
    return found


def main(names: list[str]) -> int:
    with connect() as engine:
        first, second = (engine.image(name) for name in names)
        if first is None or second is None or len(first.layers) != len(second.layers):
            sys.exit("error: name two images of this engine that have as many layers.")
        excused = cache_layers(engine, second) if first.layers != second.layers else set()
    verdicts = []
    for one, other in zip(first.layers, second.layers, strict=True):
        verdicts.append("equal" if one == other else "Theano's cache" if other in excused else "DIFFERENT")
        print(one[:19], other[:19], verdicts[-1])
    print(f"{verdicts.count('equal')} of {len(verdicts)} layers are equal.")
    return int("DIFFERENT" in verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
