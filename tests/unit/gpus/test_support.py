import struct

import pytest

from dlstrata.gpus import device_code, support
from dlstrata.stacks import catalog
from dlstrata.stacks.lockfile import DeviceCode

TARGETS = ["3.5", "5.0", "5.2", "6.0", "7.0", "7.5"]


@pytest.mark.parametrize(
    ("card", "sass", "ptx", "compiles", "verdict"),
    [
        ("7.5", ["7.0"], [], False, "native"),  # machine code serves later minors of its major
        ("5.0", ["5.2"], ["3.5"], False, "jit"),  # but not earlier ones
        ("6.0", ["5.0"], ["7.0"], False, "unsafe"),
        ("8.6", ["7.0"], ["7.0"], False, "unsafe"),  # newer than the toolkit, whatever PTX exists
        ("3.0", ["3.0"], [], False, "unsafe"),
        ("6.1", ["6.0"], [], True, "unsafe"),  # NVRTC must take this very card
        ("6.1", ["6.0"], [], False, "native"),
    ],
)
def test_verdicts(card, sass, ptx, compiles, verdict):
    assert support.judge(card, [DeviceCode(sass=sass, ptx=ptx)], TARGETS, compiles) == verdict


def test_the_weakest_library_decides():
    libraries = [DeviceCode(sass=["7.0"]), DeviceCode(ptx=["6.0"]), DeviceCode(sass=["7.0"])]
    assert support.judge("7.0", libraries, TARGETS, False) == "jit"


@pytest.mark.parametrize(
    ("stack", "backend", "card", "verdict"),
    [
        ("cuda9.2-cudnn7", "theano", "7.0", "native"),
        ("cuda9.2-cudnn7", "tensorflow", "7.5", "unsafe"),
        ("cuda9.2-cudnn7", "tensorflow", "3.0", "unsafe"),
        ("cuda10.0-cudnn7", "cntk", "7.5", "native"),
        ("cuda10.0-cudnn7", "tensorflow", "8.6", "unsafe"),
        ("cuda11.8-cudnn8", "theano", "9.0", "native"),
        ("cuda11.8-cudnn8", "tensorflow", "7.5", "native"),
        ("cuda11.8-cudnn8", "tensorflow", "8.6", "jit"),  # Its generated kernels stop at 7.5.
        ("cuda11.8-cudnn8", "tensorflow", "9.0", "jit"),
        ("cuda12.9-cudnn9", "tensorflow", "8.9", "native"),
        ("cuda12.9-cudnn9", "tensorflow", "9.0", "jit"),
        ("cuda11.8-cudnn8", "theano", "12.0", "unsafe"),
        ("cuda12.9-cudnn9", "theano", "12.0", "native"),
    ],
)
def test_the_shipped_measurements(stack, backend, card, verdict):
    file = catalog.by_name(stack)
    assert support.support(file.stack, file.lock())[backend][card] == verdict


def test_spans():
    verdicts = {"3.0": "unsafe", "3.5": "native", "3.7": "native", "5.0": "jit", "5.2": "native"}
    assert support.describe(verdicts) == "3.5-3.7, JIT 5.0, 5.2"
    assert support.describe({"3.0": "unsafe"}) == "none"


def fatbin(*entries):
    body = b"".join(
        struct.pack("<HHIQ12xI32x", kind, 257, 64, len(code), architecture) + code
        for kind, architecture, code in entries
    )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def elf(sections):
    """A 64-bit ELF file with these sections, by name."""
    names = b"\0".join([b"", b".shstrtab", *(name.encode() for name in sections), b""])
    body, headers = b"", bytes(64)
    for name, data in {".shstrtab": names, **sections}.items():
        kind = 3 if data is names else 1
        headers += struct.pack("<II16xQQ24x", names.index(name.encode()), kind, 64 + len(body), len(data))
        body += data
    start = b"\x7fELF\2\1\1" + bytes(9)
    start += struct.pack("<HHI16xQ4xH4xHHH", 3, 62, 1, 64 + len(body), 64, 64, len(sections) + 2, 1)
    return start + body + headers


def test_tensorflows_generated_kernels_are_listed_apart(tmp_path):
    by_chance = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 1 << 40) + bytes(40)
    sections = {
        ".nv_fatbin": fatbin((2, 80, b"x")),
        ".rodata": by_chance + fatbin((2, 75, b""), (1, 80, b"")),
    }
    for name in ("libtensorflow_cc.so.2", "libcusparse.so.12"):
        (tmp_path / name).write_bytes(elf(sections))
    assert device_code.read_all(tmp_path / "libtensorflow_cc.so.2") == {
        "libtensorflow_cc.so.2": DeviceCode(sass=["8.0"]),
        "libtensorflow_cc.so.2 (generated)": DeviceCode(sass=["7.5"], ptx=["8.0"]),
    }
    assert list(device_code.read_all(tmp_path / "libcusparse.so.12")) == ["libcusparse.so.12"]


def test_fat_binaries_are_walked_by_their_sizes():
    decoy = fatbin((2, 99, b""))  # inside a payload, so it must not count
    data = b"junk" + fatbin((2, 35, decoy), (1, 70, b"ptx")) + bytes(5) + fatbin((2, 120, b"x"))
    assert device_code.entries(data, 0, len(data)) == {(2, 35), (1, 70), (2, 120)}
