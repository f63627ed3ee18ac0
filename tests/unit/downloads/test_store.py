import io
import random
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock
from support.cli import free_port
from support.mirror import Mirror
from support.tls import Certificate

from dlstrata.downloads.store import Store
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.progress import Progress

CONTENT = random.Random(0).randbytes(3_000_000)


@pytest.fixture
def mirror(monkeypatch):
    with Mirror() as server:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
        monkeypatch.setenv("PIP_INDEX_URL", server.url + "/simple")
        yield server


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, Progress(), pause=0)


def test_both_sources_come_from_the_mirror_once(mirror, store):
    packages = [mirror.conda("a", CONTENT), mirror.wheel("b", CONTENT[::-1])]
    store.fetch(packages)
    asked = len(mirror.requests)
    store.fetch(packages)
    assert [store.path(p).read_bytes() for p in packages] == [CONTENT, CONTENT[::-1]]
    assert len(mirror.requests) == asked


def test_a_cut_off_download_resumes(mirror, store):
    package = mirror.conda("a", CONTENT)
    mirror.faults = ["cut", 503, "cut"]
    store.fetch([package])
    assert store.path(package).read_bytes() == CONTENT
    offsets = [int(header[6:-1]) for _, header in mirror.requests[1:]]
    assert 0 < offsets[0] < offsets[-1]


@pytest.mark.parametrize("faults", [["cut", "no-range"], ["corrupt"], ["cut", "corrupt"], [500, 429, 502]])
def test_passing_faults_are_outlasted(mirror, store, faults):
    package = mirror.conda("a", CONTENT)
    mirror.faults = list(faults)
    store.fetch([package])
    assert store.path(package).read_bytes() == CONTENT


def test_a_corrupt_download_is_refused_and_the_next_run_succeeds(mirror, store):
    package = mirror.conda("a", CONTENT)
    mirror.faults = ["corrupt"] * 2
    with pytest.raises(Failed, match=r"a-1-0\.conda .* does not match its locked SHA-256"):
        store.fetch([package])
    assert not store.path(package).exists()
    store.fetch([package])
    assert store.path(package).read_bytes() == CONTENT


def test_a_missing_file_is_not_retried(mirror, store):
    package = mirror.conda("a", CONTENT)
    mirror.files.clear()
    with pytest.raises(Unavailable, match=r"404.*CONDA_CHANNEL_ALIAS"):
        store.fetch([package])
    assert len(mirror.requests) == 1


def test_a_damaged_stored_file_is_fetched_again_but_not_offline(mirror, store, tmp_path):
    package = mirror.conda("a", CONTENT)
    store.fetch([package])
    store.path(package).write_bytes(bytes(len(CONTENT)))
    with pytest.raises(Unavailable, match="without --offline"):
        Store(tmp_path, Progress(), offline=True).fetch([package])
    store.fetch([package])
    assert store.path(package).read_bytes() == CONTENT


def test_builds_that_share_the_store_download_each_file_once(mirror, tmp_path):
    packages = [mirror.conda(f"p{n}", CONTENT[n:]) for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Store(tmp_path, Progress()).fetch(packages), range(4)))
    assert len(mirror.requests) == 8
    assert all(
        Store(tmp_path, Progress()).path(p).read_bytes() == CONTENT[n:] for n, p in enumerate(packages)
    )


def test_downloads_run_side_by_side(mirror, tmp_path):
    packages = [mirror.conda(name, name.encode()) for name in "abc"]
    together = threading.Barrier(len(packages), timeout=30)

    class Meeting(Progress):
        def transfer(self, name, size):
            together.wait()  # raises unless all have begun
            return super().transfer(name, size)

    Store(tmp_path, Meeting()).fetch(packages)
    assert len(mirror.requests) == 3


def test_errors_do_not_show_a_mirror_password(mirror, store, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"http://me:hunter2@127.0.0.1:{free_port()}")
    with pytest.raises(Unavailable, match="Cannot download") as caught:
        store.fetch([mirror.conda("a", CONTENT)])
    assert "hunter2" not in str(caught.value)


def test_the_proxy_is_used(mirror, store, monkeypatch):
    closed = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", closed)
    monkeypatch.setenv("http_proxy", mirror.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    store.fetch([mirror.conda("a", CONTENT)])
    assert mirror.requests[0][0].startswith(closed)


def test_a_private_ca_is_refused_until_it_is_named(store, monkeypatch, tmp_path):
    tls = Certificate(tmp_path)
    with Mirror(tls.context()) as server:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
        package = server.conda("a", CONTENT)
        with pytest.raises(Unavailable, match="holds your CA"):
            store.fetch([package])
        monkeypatch.setenv("CONDA_SSL_VERIFY", str(tls.ca))
        store.fetch([package])
    assert store.path(package).read_bytes() == CONTENT


def test_a_supplied_file_must_be_the_locked_one(mirror, store, tmp_path):
    package, wheel = mirror.wheel("a", CONTENT), tmp_path / "a.whl"
    wheel.write_bytes(b"another")
    with pytest.raises(BadInput, match="not the file that was locked"):
        store.adopt(package, wheel)
    wheel.write_bytes(CONTENT)
    store.adopt(package, wheel)
    assert store.path(package).read_bytes() == CONTENT


def test_one_package_can_be_awaited_while_another_stalls(mirror, store):
    held, slow = mirror.conda("held", b"small"), mirror.conda("slow", CONTENT)
    store.fetch([held])
    mirror.faults.append("stall")
    with store.fetching([slow, held]) as fetching:
        fetching.wait([held])
        assert not fetching.done
        mirror.released.set()
        fetching.wait()
    assert store.holds(slow)


def test_another_packages_failure_ends_the_wait(mirror, store):
    slow, gone = mirror.conda("slow", CONTENT), mirror.conda("gone", b"small")
    with FileLock(store.path(slow).with_suffix(".lock")):  # as if another build were fetching it
        mirror.faults.append(404)
        with store.fetching([slow, gone]) as fetching, pytest.raises(Unavailable, match="gone"):
            fetching.wait([slow])


def test_the_installer_is_unpacked_once_and_again_if_damaged(mirror, store):
    packed, member = io.BytesIO(), tarfile.TarInfo("bin/tool")
    member.size = 4
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        archive.addfile(member, io.BytesIO(b"code"))
    package = mirror.conda("tool", packed.getvalue())
    store.fetch([package])
    package = package.model_copy(update={"file": "tool-1-0.tar.bz2"})
    first = store.program(package).stat()
    assert store.program(package).stat().st_ino == first.st_ino
    store.program(package).write_bytes(b"evil")
    assert store.program(package).read_bytes() == b"code"
