"""Removes the symbols that only a debugger reads.

`strip` would copy each library, of up to 1 GB, and the first layers are built before there is one.
"""

import struct

_ELF64 = b"\x7fELF\x02\x01"
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_FLAGS, _OFFSET, _SIZE = 2, 4, 5  # The places of these fields in a section's header.
_ALLOC = 2


def strip(path: str) -> None:
    """Cut a program or a library off after the last byte that the loader maps. Leave any other file alone."""
    with open(path, "r+b") as stream:

        def read(offset: int, size: int) -> bytes:
            stream.seek(offset)
            return stream.read(size)

        header = read(0, 64)
        if not header.startswith(_ELF64):
            return
        segments_at, sections_at = struct.unpack_from("<QQ", header, 32)
        segment_count, _, section_count, names_index = struct.unpack_from("<HHHH", header, 56)
        if not (segment_count and section_count):
            return
        segments = _SEGMENT.iter_unpack(read(segments_at, segment_count * _SEGMENT.size))
        end = max(offset + size for _, _, offset, _, _, size, _, _ in segments)
        end = max(end, segments_at + segment_count * _SEGMENT.size)
        sections = [
            list(one) for one in _SECTION.iter_unpack(read(sections_at, section_count * _SECTION.size))
        ]
        names = read(sections[names_index][_OFFSET], sections[names_index][_SIZE])
        sections[names_index][_OFFSET] = end
        # The other sections keep their numbers, since the dynamic symbols refer to them.
        table = b"".join(
            _SECTION.pack(*one) if one[_FLAGS] & _ALLOC or index == names_index else bytes(_SECTION.size)
            for index, one in enumerate(sections)
        )
        names += bytes(-(end + len(names)) % 8)
        stream.truncate(end)
        stream.seek(end)
        stream.write(names + table)
        stream.seek(40)
        stream.write(struct.pack("<Q", end + len(names)))
