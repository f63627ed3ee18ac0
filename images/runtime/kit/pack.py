"""Writes the kit to stdout. It runs in an image of the 12.9 stack, and packs what that has installed."""

import glob
import hashlib
import io
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from typing import Iterator, Set

_LIB = "/opt/conda/lib"
_PYTHON = "{}/python{}.{}".format(_LIB, *sys.version_info)
_LIMIT = 55_000_000
_WANTED = [
    "/opt/conda/bin/python",
    "/opt/conda/include/crypt.h",
    "/opt/conda/include/gpuarray",
    "/opt/conda/include/python*",
    _PYTHON,
    # Theano links to these by name, and libgpuarray opens the last two.
    *(_LIB + "/lib" + name + ".so" for name in ("blas", "gpuarray", "python3.*", "cuda", "nvrtc")),
    *("/opt/dlstrata/" + name for name in ("cudnn/include", "data", "lib", "manifest.json", "private")),
]
_UNWANTED = re.compile(
    r"/(__pycache__|config-3[^/]*|ensurepip|idlelib|lib2to3|pip|pydoc_data|test|tkinter|turtledemo)/"
    r"|/(numpy|scipy|h5py|pygpu)/(.*/)?tests/|/pygpu/\w+\.c$|/_(tkinter|test\w*)\.cpython"
)
# The kit is unpacked anywhere, and Theano asks Python where its library is.
_RELOCATE = """
import sys
for _name, _value in build_time_vars.items():
    if isinstance(_value, str):
        build_time_vars[_name] = _value.replace("/opt/conda", sys.prefix)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        files = {path for path in _listed() if not _UNWANTED.search(path)}
        for path in files | _needed_libraries(files):
            _copy(path, root)
        _make_movable(root)
        archive = _archive(root)
    with open(os.path.join(os.path.dirname(__file__), "start.sh")) as stream:
        start = stream.read().replace("@ID@", hashlib.sha256(archive).hexdigest()[:16])
    kit = start.replace("@SIZE@", str(len(archive))).encode() + archive
    if len(kit) > _LIMIT:
        sys.exit("The kit has {:,} bytes, and the limit is {:,}. Pack less.".format(len(kit), _LIMIT))
    sys.stdout.buffer.write(kit)


def _listed() -> Iterator[str]:
    for pattern in _WANTED:
        for path in glob.glob(pattern):
            if os.path.isfile(path):
                yield path
            for folder, _, names in os.walk(path):
                yield from (os.path.join(folder, name) for name in names)


def _is_binary(path: str) -> bool:
    with open(path, "rb") as stream:
        return stream.read(4) == b"\x7fELF"


def _needed_libraries(files: Set[str]) -> Set[str]:
    listing = subprocess.run(["ldd", *filter(_is_binary, files)], capture_output=True, text=True).stdout
    found = map(os.path.normpath, re.findall(r"=> (/\S+)", listing))
    return {path for path in found if path.startswith(_LIB)} | {_LIB + "/libopenblas.so.0"}


def _copy(path: str, root: str) -> None:
    """Copy a file into the kit. For a link, copy its target too."""
    copy, target = root + path, os.path.realpath(path)
    if os.path.lexists(copy):
        return
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    if os.path.islink(path):
        os.symlink(os.path.relpath(target, os.path.dirname(path)), copy)
        _copy(target, root)
    elif _is_binary(path):
        subprocess.run(["x86_64-conda-linux-gnu-strip", "--strip-unneeded", "-o", copy, path], check=True)
    else:
        shutil.copy(path, copy)


def _make_movable(root: str) -> None:
    for path in glob.glob(root + _PYTHON + "/_sysconfigdata*.py"):
        with open(path, "a") as stream:
            stream.write(_RELOCATE)
    site = _PYTHON + "/site-packages"
    with open(site + "/dlstrata.pth") as original, open(root + site + "/dlstrata.pth", "w") as stream:
        stream.write(original.read().replace("/opt/dlstrata/lib", os.path.relpath("/opt/dlstrata/lib", site)))


def _archive(root: str) -> bytes:
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        archive.add(root + "/opt", "opt")
    # The x86 filter makes machine code pack smaller.
    return lzma.compress(plain.getvalue(), filters=[{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2}])


if __name__ == "__main__":
    main()
