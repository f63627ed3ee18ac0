"""A store that several users or processes have: its permissions, and what a killed one leaves."""

import os
import tempfile
import time
import traceback
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from support.mirror import Mirror

from dlstrata import files, paths, scratch, sharing
from dlstrata.build import context, turns, usage
from dlstrata.downloads import mirrors
from dlstrata.downloads.store import Store
from dlstrata.progress import Progress

ADA, BOB, GROUP = 4401, 4402, 4400
ENGINE = SimpleNamespace(info={"Name": "test", "DockerRootDir": "/nowhere"})
CONTENT = bytes(range(256)) * 4000


@pytest.fixture
def top(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setenv("DLSTRATA_CACHE", f"{folder}/store")
        monkeypatch.setenv("HOME", folder)  # The other users cannot read root's settings.
        yield paths.cache()


@pytest.fixture
def mirror(monkeypatch):
    with Mirror() as server:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
        yield server


class Killed(Progress):
    @contextmanager
    def transfer(self, name, size):
        yield lambda held: os._exit(0)


def forked(work, uid=None, umask=0o022):
    """The process ends as a killed one does, with no clean-up. Each user has a group of their own too."""
    if not (child := os.fork()):
        try:
            os.umask(umask)
            files.UMASK = umask
            if uid:
                os.setgroups([GROUP])
                os.setgid(uid)
                os.setuid(uid)
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def use(*packages):
    """Do what a build does in the store."""
    store = Store(paths.cache(), Progress(), pause=0)
    store.fetch(packages)
    with turns.taken(ENGINE, Progress()), context.staged({}) as root:
        usage.hold(ENGINE, "image")
        assert usage.held(usage.folder(ENGINE), usage.read(usage.folder(ENGINE))) == {"image"}
        for package in packages:
            context._link(store.path(package), root / package.file, 0o644)
            assert (root / package.file).samefile(store.path(package))
    files.write_text(sharing.own(paths.cache() / mirrors.SEEN_APT_MIRROR), f"https://{os.getuid()}")
    assert mirrors.debian_url({}) == f"https://{os.getuid()}"
    usage.release()


@pytest.mark.skipif(os.getuid() != 0, reason="acting as two users needs root")
@pytest.mark.parametrize("umask", [0o022, 0o077])
@pytest.mark.parametrize("mode", [0o2775, 0o2770, 0o770, 0o3770, 0o777], ids=oct)
@pytest.mark.parametrize("owner", [0, ADA])
def test_two_users_share_a_store(top, mirror, owner, mode, umask):
    whole, partial = mirror.conda("a", CONTENT), mirror.conda("b", CONTENT[::-1])
    # This loads what the users could not read, if Python is in root's home.
    Store(top.parent / "other", Progress()).fetch([whole])
    top.mkdir()
    os.chown(top, owner, GROUP)
    top.chmod(mode)

    def begin():
        use(whole)
        Store(top, Killed()).fetch([partial])

    forked(begin, ADA, umask)
    assert 0 < (top / "downloads" / f"{partial.sha256}.part").stat().st_size < partial.size
    asked = len(mirror.requests)
    forked(lambda: use(whole, partial), BOB, umask)
    forked(lambda: use(whole, partial), ADA, umask)
    assert len(mirror.requests) == asked + 1
    assert (top / "downloads" / partial.sha256).stat().st_uid == ADA  # It was resumed.
    assert bool([path for path in top.rglob("*") if path.stat().st_mode & 0o002]) == (mode == 0o777)


@pytest.mark.parametrize("mode", [None, 0o700, 0o755, 0o1777])
def test_a_private_store_is_not_opened(top, mirror, mode):
    if mode:
        top.mkdir()
        top.chmod(mode)
    package = mirror.conda("a", CONTENT)
    forked(lambda: use(package))
    assert [path for path in top.rglob("*") if path.stat().st_mode & 0o022] == []
    assert top.stat().st_mode & 0o7777 == (mode or 0o755)


def test_a_umask_of_002_does_not_make_a_new_store_shared(top):
    forked(lambda: sharing.folder(top / "downloads"), umask=0o002)
    assert not sharing.write_bits()


def test_a_killed_process_leaves_no_folder_for_long_and_a_live_one_keeps_its_own(top):
    def killed():
        with context.staged({"Dockerfile": b""}):
            os._exit(0)

    with scratch.folder() as live:
        forked(killed)
        (left,) = top.glob("context-*")
        assert scratch.abandoned(top) == [left]
        with scratch.folder():
            assert (left.exists(), live.exists()) == (False, True)
    assert list(top.iterdir()) == []


def test_a_folder_with_no_lock_goes_only_if_it_is_an_old_context(top):
    for name in (
        "context-old_1234/dlstrata-context",
        "context-new_1234/dlstrata-context",
        "scratch-my_notes/a",
    ):
        (top / name).mkdir(parents=True)
    for name in ("context-old_1234", "scratch-my_notes"):
        os.utime(top / name, (0, time.time() - 2 * 86400))
    assert scratch.abandoned(top) == [top / "context-old_1234"]


def test_a_partial_download_is_abandoned_only_if_nobody_works_on_it(top):
    store = Store(top, Progress())
    live, recent, old = (sharing.folder(store.folder) / f"{letter * 64}.part" for letter in "abc")
    for path in (live, recent, old):
        path.touch()
    for path in (live, old):
        os.utime(path, (0, 0))
    with FileLock(live.with_suffix(".lock")):
        assert (list(store.abandoned_parts(3600)), set(store.abandoned_parts())) == ([old], {recent, old})
