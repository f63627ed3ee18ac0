import io
import tarfile

import pytest

from dlstrata.runners import uploads


@pytest.mark.parametrize("size", [0, 1, 512, 9216, 20_000])
def test_a_tar_ends_at_its_end_mark_and_keeps_a_files_own_zeros(size):
    stream, entry = io.BytesIO(), tarfile.TarInfo("zeros")
    entry.size = size
    with uploads.tar(stream) as archive:
        archive.addfile(entry, io.BytesIO(bytes(size)))
    assert len(stream.getvalue()) == 512 + size + -size % 512 + 1024
    with tarfile.open(fileobj=io.BytesIO(stream.getvalue())) as archive:
        assert archive.extractfile("zeros").read() == bytes(size)
