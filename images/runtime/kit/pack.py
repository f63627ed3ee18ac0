"""Writes the kit to stdout. It runs in an image of a 12.9 stack, and packs what that has installed."""

import argparse
import glob
import hashlib
import io
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator, List, Set

from .. import manifest
from ..devices.cards import numeric
from . import machine, shrink

_LIB = "/opt/conda/lib"
_PYTHON = "{}/python{}.{}".format(_LIB, *sys.version_info)
_DATE = 946684800  # Every file has the same, as in an image, so that the kit is reproducible.
_THEANO_LIMIT = 55_000_000
_SHARED = [
    "/opt/conda/bin/python",
    _PYTHON,
    *("/opt/dlstrata/" + name for name in ("data", "lib", "manifest.json")),
]
_FOR_THEANO = [
    *("/opt/conda/include/" + name for name in ("crypt.h", "gpuarray", "python*")),
    # Theano links to these by name, and libgpuarray opens the last two.
    *(_LIB + "/lib" + name + ".so" for name in ("blas", "gpuarray", "python3.*", "cuda", "nvrtc")),
    *("/opt/dlstrata/" + name for name in ("cudnn/include", "private")),
]
_FOR_BRIDGE = [
    *("/opt/dlstrata/bridge/lib/lib" + name for name in ("callbacks.so", "overrides.so", "tensorflow_*")),
    "/usr/local/share/licenses/tensorflow-2",
]
_UNWANTED = (
    r"/(__pycache__|config-3[^/]*|ensurepip|idlelib|lib2to3|pip|pydoc_data|tkinter|turtledemo)/"
    r"|/python3\.\d+/(\w+/)?test/|/(numpy|scipy|h5py|pygpu)/(.*/)?tests/|/pygpu/\w+\.c$|/_(tkinter|test\w*)\.cpython"
)
# Importing TensorFlow, tf.contrib and Keras loads none of these.
_UNWANTED_FOR_BRIDGE = (
    r"|/site-packages/(grpc|markdown|setuptools|werkzeug|wheel)/|/tensorboard/.*\.(html|js|zip)$"
    r"|/scipy/(cluster|integrate|interpolate|io|misc|odr|optimize|signal|spatial|stats)/"
    r"|/tensorflow_core/(include/|(lite/python|contrib/(fused_conv|ignite|kafka|kinesis))/.*\.so$)"
)
# The kit is unpacked anywhere, and Theano asks Python where its library is.
_RELOCATE = """
import sys
for _name, _value in build_time_vars.items():
    if isinstance(_value, str):
        build_time_vars[_name] = _value.replace("/opt/conda", sys.prefix)
"""
# Most of the kit is machine code, which these settings suit. The pieces are packed at the same time.
_FILTERS = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 9, "pb": 0, "lc": 4}]
_PIECE, _THREADS = 320 << 20, 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compute", default="8.0", help="the oldest card of the bridge's kit")
    oldest = parser.parse_args().compute
    with tempfile.TemporaryDirectory() as root:
        _gather(root, oldest)
        plain = _tar(root)
    pieces = [plain[start : start + _PIECE] for start in range(0, len(plain), _PIECE)]
    with ThreadPoolExecutor(_THREADS) as pool:
        archive = b"".join(pool.map(lambda piece: lzma.compress(piece, filters=_FILTERS), pieces))
    kit = _start_script(archive, len(plain)) + archive
    if not machine.has_bridge() and len(kit) > _THEANO_LIMIT:
        sys.exit("The kit has {:,} bytes, and the limit is {:,}. Pack less.".format(len(kit), _THEANO_LIMIT))
    sys.stdout.buffer.write(kit)


def _gather(root: str, oldest: str) -> None:
    """Put the kit's files under `root`."""
    has_bridge = machine.has_bridge()
    unwanted = re.compile(_UNWANTED + (_UNWANTED_FOR_BRIDGE if has_bridge else ""))
    listed = _listed(_SHARED + (_FOR_BRIDGE if has_bridge else _FOR_THEANO))
    files = {path for path in listed if not unwanted.search(path)}
    for path in files | _needed_libraries(files):
        _copy(path, root)
    for path in filter(_is_binary, _listed([glob.escape(root)])):
        if os.path.islink(path):
            continue
        if has_bridge:
            _shrink(path, oldest)
        else:  # Theano links to some, so they keep their sections.
            subprocess.run(["x86_64-conda-linux-gnu-strip", "--strip-unneeded", path], check=True)
    _make_movable(root)
    if has_bridge:
        _refuse_older_cards(root, oldest)


def _listed(patterns: List[str]) -> Iterator[str]:
    for pattern in patterns:
        for path in glob.glob(pattern):
            if os.path.isfile(path):
                yield path
            for folder, _, names in os.walk(path):
                yield from (os.path.join(folder, name) for name in names)


def _is_binary(path: str) -> bool:
    with open(path, "rb") as stream:
        return stream.read(4) == b"\x7fELF"


def _needed_libraries(files: Set[str]) -> Set[str]:
    listing = subprocess.run(["ldd", *filter(_is_binary, files)], stdout=subprocess.PIPE).stdout.decode()
    found = map(os.path.normpath, re.findall(r"=> (/\S+)", listing))
    return {path for path in found if path.startswith("/opt/")} | {_LIB + "/libopenblas.so.0"}


def _copy(path: str, root: str) -> None:
    """Copy a file into the kit. For a link, copy its target too."""
    copy, target = root + path, os.path.realpath(path)
    if os.path.lexists(copy):
        return
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    if os.path.islink(path):
        os.symlink(os.path.relpath(target, os.path.dirname(path)), copy)
        _copy(target, root)
    else:
        shutil.copy(path, copy)


def _shrink(path: str, oldest: str) -> None:
    with open(path, "rb") as stream:
        library = stream.read()
    if "/bridge/lib/libtensorflow_" in path:
        # The code for 8.0 also runs on 8.6 and 8.9. Later cards than 9.0 take the PTX.
        library = shrink.without_other_cards(
            library, [code for code in (80, 90) if code // 10 >= numeric(oldest)[0]]
        )
    with open(path, "wb") as stream:
        stream.write(shrink.without_symbols(library))


def _refuse_older_cards(root: str, oldest: str) -> None:
    image = dict(manifest.load())
    support = image["support"]["tensorflow"]
    support.update((card, "unsafe") for card in list(support) if numeric(card) < numeric(oldest))
    with open(root + "/opt/dlstrata/manifest.json", "w") as stream:
        json.dump(dict(image, oldest_card=oldest), stream)


def _make_movable(root: str) -> None:
    for path in glob.glob(root + _PYTHON + "/_sysconfigdata*.py"):
        with open(path, "a") as stream:
            stream.write(_RELOCATE)
    site = _PYTHON + "/site-packages"
    with open(site + "/dlstrata.pth") as original, open(root + site + "/dlstrata.pth", "w") as stream:
        stream.write(original.read().replace("/opt/dlstrata/lib", os.path.relpath("/opt/dlstrata/lib", site)))


def _tar(root: str) -> memoryview:
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        for path in sorted(_listed([glob.escape(root)])):
            os.utime(path, (0, _DATE), follow_symlinks=False)
            archive.add(path, os.path.relpath(path, root))
    return plain.getbuffer()


def _start_script(archive: bytes, unpacked: int) -> bytes:
    values = {
        "ID": hashlib.sha256(archive).hexdigest()[:16],
        "SIZE": len(archive),
        "FOLDER": "dlstrata-bridge-kit" if machine.has_bridge() else "dlstrata-kit",
        "MB": (unpacked // 10**8 + 2) * 100,
    }
    with open(os.path.join(os.path.dirname(__file__), "start.sh")) as stream:
        return re.sub(r"@([A-Z]+)@", lambda found: str(values[found.group(1)]), stream.read()).encode()


if __name__ == "__main__":
    main()
