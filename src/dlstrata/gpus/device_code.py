"""Measures, with no GPU, which cards a CUDA library holds code for and which targets NVRTC accepts."""

import ctypes
import mmap
import os
import struct
import subprocess
import sys
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from dlstrata.errors import Unavailable
from dlstrata.stacks.lockfile import DeviceCode

_FATBIN = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # magic, version, header size
_PTX, _SASS = 1, 2


def read_all(library: Path) -> dict[str, DeviceCode]:
    """List the library's compiled kernels under its name, and its generated kernels under a second name.

    TensorFlow 2 generates over a thousand kernels, for fewer cards than the rest, and keeps them as plain
    data, where `cuobjdump` does not look. NVIDIA's libraries keep only optional kernels there.
    """
    found = {library.name: read(library)}
    if "tensorflow" in library.name:
        found[f"{library.name} (generated)"] = read(library, ".rodata")
    return {name: code for name, code in found.items() if code.sass or code.ptx}


def read(library: Path, section_name: str = ".nv_fatbin") -> DeviceCode:
    """Return the architectures in a library. By default they are those of `cuobjdump -lelf` and `-lptx`."""
    with library.open("rb") as stream:
        try:
            spans = [
                (section["sh_offset"], section["sh_offset"] + section["sh_size"])
                for section in ELFFile(stream).iter_sections()
                if section.name == section_name
            ]
        except ELFError:
            return DeviceCode()
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            found = {entry for start, end in spans for entry in entries(data, start, end)}

    def of(kind: int) -> list[str]:
        return [_dotted(arch) for found_kind, arch in sorted(found) if found_kind == kind]

    return DeviceCode(sass=of(_SASS), ptx=of(_PTX))


def entries(data: bytes | mmap.mmap, start: int, end: int) -> set[tuple[int, int]]:
    """Yield (kind, architecture) for each entry of each fat binary in `data[start:end]`."""
    found = set()
    while (start := data.find(_FATBIN, start, end)) >= 0:
        entry = start + 16
        start = min(end, entry + struct.unpack_from("<Q", data, start + 8)[0])
        while entry + 32 <= start:
            kind, _, header, payload = struct.unpack_from("<HHIQ", data, entry)
            if not header:  # The magic number occurs by chance in plain data.
                start = entry
                break
            found.add((kind, struct.unpack_from("<I", data, entry + 28)[0]))
            entry += max(header + payload, 32)
    return found


def nvrtc_targets(library: Path) -> list[str]:
    """Compiles an empty kernel for every conceivable target, in a process of its own."""
    folder = library.parent
    for builtins in folder.glob("libnvrtc-builtins.so.*"):  # NVRTC opens it by a shorter name
        parts = builtins.name.split(".")
        for length in range(2, len(parts)):
            if not (link := folder / ".".join(parts[:length])).exists():
                link.symlink_to(builtins.name)
    done = subprocess.run(
        [sys.executable, "-m", __name__, str(library)],
        env={**os.environ, "LD_LIBRARY_PATH": str(folder)},
        capture_output=True,
        text=True,
    )
    if done.returncode or not done.stdout.split():
        cause = (done.stderr.strip().splitlines() or ["it accepts no target"])[-1]
        raise Unavailable(f"Cannot measure {library.name}: {cause}. Lock a new CUDA toolkit on x86-64 Linux.")
    return done.stdout.split()


def _dotted(architecture: int) -> str:
    return f"{architecture // 10}.{architecture % 10}"


def _print_targets(library: str) -> None:
    nvrtc = ctypes.CDLL(library)
    for architecture in range(20, 200):
        program = ctypes.c_void_p()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", None, 0, None, None)
        options = (ctypes.c_char_p * 1)(b"--gpu-architecture=compute_%d" % architecture)
        if nvrtc.nvrtcCompileProgram(program, 1, options) == 0:
            sys.stdout.write(_dotted(architecture) + "\n")
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


if __name__ == "__main__":
    _print_targets(sys.argv[1])
