"""Finds a folder for compiled code, and gives each Theano process a warm cache that no other one uses."""

import errno
import fcntl
import itertools
import os

from .. import MYPY, paths
from ..errors import UNAVAILABLE, Refusal

if MYPY:
    from typing import Mapping, Optional  # noqa: F401

SHIPPED = paths.HOME + "/theano-cache"
# It is kept apart, since reading its keys would import Theano's GPU back end, which changes other keys.
SHIPPED_FOR_GPU = paths.HOME + "/theano-gpu-cache"
# The prefix of our folders in a compiledir. Theano removes old ones that begin with tmp.
SCRATCH = "tmp-ahead-"
_NOEXEC = 8  # ST_NOEXEC, which Python 2.7 does not name


def _make(folder):
    # type: (str) -> None
    try:
        os.makedirs(folder)
    except OSError:
        if not os.path.isdir(folder):
            raise


def runs_code(folder):
    # type: (str) -> bool
    """Whether files can be written there and then loaded. Makes the folder if need be."""
    try:
        _make(folder)
        return os.access(folder, os.W_OK | os.X_OK) and not os.statvfs(folder).f_flag & _NOEXEC
    except OSError:
        return False


def find(env):
    # type: (Mapping[str, str]) -> Optional[str]
    if env.get("DLSTRATA_CACHE"):
        roots = [env["DLSTRATA_CACHE"]]
    else:
        home = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME", "/"), ".cache")
        roots = ["/var/cache/dlstrata", os.path.join(home, "dlstrata"), env.get("TMPDIR") or "/tmp"]
        if "SLURM_JOB_ID" in env:  # On a cluster, all nodes share the home.
            roots.append(roots.pop(1))
    folders = (os.path.join(root, "user-%d" % os.getuid()) for root in roots)
    return next((f for f in folders if runs_code(f) and os.stat(f).st_uid in (os.getuid(), 0)), None)


def require(env):
    # type: (Mapping[str, str]) -> str
    folder = find(env)
    if folder is None:
        where = env.get("DLSTRATA_CACHE") or "/var/cache/dlstrata"
        message = "Theano compiles code, and %s is read-only or noexec. " % where
        raise Refusal(UNAVAILABLE, message + "Mount a volume there, or set DLSTRATA_CACHE.")
    return folder


def claim_theano_slot(root, shipped=SHIPPED):
    # type: (str, str) -> str
    """Claim the first free compiledir under `root`, until this process ends.

    Theano's own lock uses the host name and pid, which repeat across containers, and makes jobs wait for each
    other.
    """
    names = os.listdir(shipped) if os.path.isdir(shipped) else []
    image = "cold"
    if "id" in names:
        with open(os.path.join(shipped, "id")) as stream:
            image = stream.read()
    folder = os.path.join(root, "theano-" + image)
    _make(folder)
    slot = next(slot for slot in (os.path.join(folder, str(n)) for n in itertools.count()) if _lock(slot))
    import shutil

    for name in os.listdir(slot) if os.path.isdir(slot) else ():
        if name.startswith(("lock_dir", SCRATCH)):  # left by a killed job
            shutil.rmtree(os.path.join(slot, name), ignore_errors=True)
    seeded = os.path.join(slot, "seeded")
    if not os.path.exists(seeded):
        shutil.rmtree(slot, ignore_errors=True)
        _make(slot)
        for entry in set(names) - {"id"}:
            os.mkdir(os.path.join(slot, entry))
            for name in os.listdir(os.path.join(shipped, entry)):
                source, target = os.path.join(shipped, entry, name), os.path.join(slot, entry, name)
                if name.endswith(".so"):
                    os.symlink(source, target)
                elif os.path.isfile(source):
                    shutil.copyfile(source, target)  # Theano rewrites key.pkl
        open(seeded, "w").close()
    return slot


def _lock(slot):
    # type: (str) -> bool
    descriptor = os.open(slot + ".lock", os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.fcntl(descriptor, fcntl.F_SETFD, fcntl.FD_CLOEXEC)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except EnvironmentError as error:
        os.close(descriptor)
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        message = "%s cannot be locked (%s). Set DLSTRATA_CACHE to a folder on a local disk."
        raise Refusal(UNAVAILABLE, message % (os.path.dirname(slot), error.strerror))
    return True
