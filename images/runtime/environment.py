"""The environment in which the user's command runs."""

import json
import os
import pwd

from .common import cache, choice, driver, manifest, notices, settings, threads

_UNDO = "DLSTRATA_UNDO"


def leave_mode() -> None:
    """Takes back what an outer mode set, so that `tensorflow-gpu CMD` works in a `theano-cpu` shell."""
    for name, (before, ours) in json.loads(os.environ.pop(_UNDO, "{}")).items():
        if os.environ.get(name) == ours:
            del os.environ[name]
            os.environ.update({} if before is None else {name: before})


def enter(mode: str) -> None:
    """With no mode nothing is fixed, so a keras.json that is written later still counts."""
    ours = {"DLSTRATA_MODE": mode} if mode else {}
    chosen = choice.choose(manifest.load(), dict(os.environ, **ours), driver.probe)
    notices.announce(chosen.notices)
    if mode:
        ours["KERAS_BACKEND"] = chosen.backend
        if chosen.flags:
            ours["THEANO_FLAGS"] = settings.format_flags(chosen.flags)
        if chosen.device == "cpu":
            ours["CUDA_VISIBLE_DEVICES"] = "-1"
        os.environ[_UNDO] = json.dumps({name: [os.environ.get(name), value] for name, value in ours.items()})
        os.environ.update(ours)
    settle()


def settle() -> None:
    """Sizes the thread pools. Gives any uid a name, and somewhere to write when its home is read-only."""
    threads.fit(os.environ, len(os.sched_getaffinity(0)))
    try:
        pwd.getpwuid(os.getuid())
    except KeyError:
        os.environ.setdefault("USER", "user")
    folder = cache.find(os.environ)
    if folder:
        os.environ.setdefault("CUDA_CACHE_PATH", os.path.join(folder, "nvidia"))
        if not os.access("/tmp", os.W_OK):
            os.environ.setdefault("TMPDIR", folder)
        if not os.access(os.path.expanduser("~"), os.W_OK):
            os.environ.setdefault("XDG_CACHE_HOME", folder)
            for name in ("MPLCONFIGDIR", "IPYTHONDIR"):
                os.environ.setdefault(name, os.path.join(folder, name.lower()))
