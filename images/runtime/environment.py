"""The environment in which the user's command runs."""

import os
import pwd

from . import journal, manifest, notices, paths
from .devices import choice, driver, job, settings
from .process import cache, started, threads, windows_paths

_FFMPEG = "/usr/bin/ffmpeg"


def leave_mode(next_mode: str) -> None:
    """Undo what an outer mode set, so that `tensorflow-gpu CMD` works in a `theano-cpu` shell."""
    if next_mode.endswith("-cpu") and started.has_begun(os.environ):  # A job's script has a step for the CPU.
        os.environ.pop(job.REQUIRE_GPU, None)
    started.undo(os.environ)


def keep_to_the_job() -> None:
    """Show the command only the job's cards. Each Python process sees to it that this stays so."""
    job.learn_cards(os.environ)
    if job.CARDS in os.environ:
        if job.is_moved(os.environ):
            notices.announce([job.MOVED])
            journal.repair("job-cards")
        os.environ.update(job.for_the_driver(os.environ))


def enter(mode: str) -> None:
    """Set the mode's variables.

    With no mode none is set, so a keras.json that is written later still counts.
    """
    ours = {"DLSTRATA_MODE": mode} if mode else {}
    image = manifest.load()
    chosen = choice.choose(image, dict(os.environ, **ours), driver.probe)
    # If no device was asked for, the notice waits until the script imports a framework.
    if chosen.asker:
        notices.announce(chosen.notices)
    if mode:
        if chosen.backend in image["keras_backends"]:
            ours["KERAS_BACKEND"] = chosen.backend
        if chosen.flags:
            ours["THEANO_FLAGS"] = settings.format_flags(chosen.flags)
        if chosen.device == "cpu":
            ours["CUDA_VISIBLE_DEVICES"] = "-1"
    started.record(os.environ, ours)
    settle()


def settle() -> None:
    """Sizes the thread pools. Gives any uid a name, and somewhere to write when its home is read-only."""
    if "DLSTRATA_UMASK" in os.environ:  # `run` passes the user's own, which Docker has no option for.
        os.umask(int(os.environ.pop("DLSTRATA_UMASK"), 8))
    threads.fit(os.environ, len(os.sched_getaffinity(0)))
    for name in ("PATH", "LD_LIBRARY_PATH"):  # A project's Dockerfile may put its own folders first.
        folders = [os.environ.pop("DLSTRATA_BEFORE_" + name, ""), os.environ.get(name, "")]
        if folders[0]:
            os.environ[name] = ":".join(filter(None, folders))
    windows_paths.preload(os.environ)
    if os.path.isdir(paths.HOME + "/jupyter"):
        os.environ.setdefault("JUPYTER_CONFIG_PATH", os.path.join(os.path.dirname(__file__), "jupyter"))
    try:
        pwd.getpwuid(os.getuid())
    except KeyError:
        os.environ.setdefault("USER", "user")
    if os.path.exists(_FFMPEG):  # Early MoviePy and imageio would download one of their own.
        for name in ("FFMPEG_BINARY", "IMAGEIO_FFMPEG_EXE"):
            os.environ.setdefault(name, _FFMPEG)
    folder = cache.find(os.environ)
    if folder:
        os.environ.setdefault("CUDA_CACHE_PATH", os.path.join(folder, "nvidia"))
        if not os.access("/tmp", os.W_OK):
            os.environ.setdefault("TMPDIR", folder)
        if not os.access(os.path.expanduser("~"), os.W_OK):
            os.environ.setdefault("XDG_CACHE_HOME", folder)
            for name in ("MPLCONFIGDIR", "IPYTHONDIR"):
                os.environ.setdefault(name, os.path.join(folder, name.lower()))
