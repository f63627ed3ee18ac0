"""Takes out of TensorFlow's libraries what the kit never reads. NVIDIA's libraries are not in the kit."""

import struct
from typing import Container, Dict, Iterator, List, Tuple

_FATBIN = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # magic, version, header size
_PTX = 1
_LOAD = 1


def without_symbols(library: bytes) -> bytes:
    """Keep only what the loader maps, which leaves out the symbol table, debugging data and section table."""
    start, size, count = struct.unpack_from("<32xQ14xHH", library)
    segments = [struct.unpack_from("<I4xQ16xQ", library, start + size * index) for index in range(count)]
    kept = bytearray(library[: max(offset + length for kind, offset, length in segments if kind == _LOAD)])
    kept[40:48], kept[60:64] = bytes(8), bytes(4)  # where the section table is, and its length
    return bytes(kept)


def sections(library: bytes) -> Dict[str, Tuple[int, int]]:
    """Return where each section starts and ends."""
    start, size, count, of_names = struct.unpack_from("<40xQ10xHHH", library)
    table = [struct.unpack_from("<I20xQQ", library, start + size * index) for index in range(count)]
    names = library[table[of_names][1] :][: table[of_names][2]]
    return {
        names[at : names.index(0, at)].decode(): (offset, offset + length) for at, offset, length in table
    }


def without_other_cards(library: bytes, architectures: Container[int]) -> bytes:
    """Keep the PTX, and the machine code of these architectures, such as 90. Zeros fill the rest."""
    data, spans = bytearray(library), sections(library)
    start, end = spans.get("__nv_relfatbin", (0, 0))  # Only NVIDIA's linker reads this.
    data[start:end] = bytes(end - start)
    for section in (".nv_fatbin", ".rodata"):  # The generated kernels are plain data.
        for start, end, entries in _fat_binaries(library, *spans.get(section, (0, 0))):
            kept = b"".join(entry for entry in entries if _is_kept(entry, architectures))
            if kept:
                data[start - 8 : end] = struct.pack("<Q", len(kept)) + kept.ljust(end - start, b"\0")
    return bytes(data)


def _is_kept(entry: bytes, architectures: Container[int]) -> bool:
    kind, architecture = struct.unpack_from("<H26xI", entry)
    return bool(kind == _PTX or architecture in architectures)


def _fat_binaries(library: bytes, start: int, stop: int) -> Iterator[Tuple[int, int, List[bytes]]]:
    """Yield each one's span, after its header, and its entries."""
    while True:
        start = library.find(_FATBIN, start, stop) + 16
        if start < 16:
            return
        end = start + struct.unpack_from("<Q", library, start - 8)[0]
        entries, at = [], start
        while at + 32 <= end <= stop:
            length = max(32, sum(struct.unpack_from("<4xIQ", library, at)))
            entries.append(library[at : at + length])
            at += length
        if at == end:  # The magic number also occurs by chance.
            yield start, end, entries
            start = end
