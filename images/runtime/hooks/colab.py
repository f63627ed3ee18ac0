"""Stands in for Google's Colab: its module, its magic, and a `pip` that need not run.

Code asks whether it is on Colab by trying the module or the magic. So both exist only for an unindented line.
"""

from __future__ import absolute_import

import linecache
import re
import shlex
import sys
from contextlib import contextmanager

from .. import MYPY, journal
from ..errors import say

if MYPY:
    from typing import Any, Dict, Iterator  # noqa: F401

_PIP = re.compile(
    r"\s*(?:sudo )?(\S*python[\d.]* -m pip|pip[\d.]*)(?: -q)? +(install|uninstall) "
    r"([^;&|`$]*?)(&?> */dev/null.*)?$"
)
_HARMLESS_OPTION = re.compile(
    r"-[qUIvy]+$|--(quiet|upgrade|user|yes|pre|force-reinstall|ignore-installed|no-(deps|cache-dir))$"
)
_BUILD = re.compile(r"-(gpu|cpu|headless)$")


def is_unconditional(pattern):
    # type: (str) -> bool
    """Tell whether the line that led here starts, with no indentation, as the pattern says."""
    frame = sys._getframe(1)  # type: Any
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return bool(frame and re.match(pattern, linecache.getline(frame.f_code.co_filename, frame.f_lineno)))


@contextmanager
def ipython():
    # type: () -> Iterator[None]
    yield
    shell = sys.modules["IPython.core.interactiveshell"].InteractiveShell
    init_magics, var_expand = shell.init_magics, shell.var_expand

    def with_the_magic(self):
        # type: (Any) -> None
        init_magics(self)
        self.register_magic_function(_tensorflow_version, magic_name="tensorflow_version")

    # Every shell command passes through this, and its depth says whose variables it may name.
    def with_less_pip(self, cmd, depth=0, **options):
        # type: (Any, str, int, **Any) -> str
        return _without_installed(var_expand(self, cmd, depth + 1, **options))

    shell.init_magics, shell.var_expand = with_the_magic, with_less_pip


def _tensorflow_version(line):
    # type: (str) -> None
    """Say which TensorFlow the image has. Colab would choose one here."""
    error = sys.modules["IPython.core.error"].UsageError
    if not is_unconditional(r"\S"):
        raise error("This is not Colab.")
    version = _installed().get("tensorflow", "none")
    if line.strip()[:1] not in ("", version[0]):
        raise error(
            "The notebook asks for TensorFlow %s, and this image has %s. `invoke detect` says why, and "
            "--packages tensorflow==VERSION chooses another." % (line.strip(), version)
        )
    sys.stdout.write("TensorFlow %s is in use.\n" % version)


def _plain(name):
    # type: (str) -> str
    return _BUILD.sub("", re.sub(r"[_.]", "-", name.lower()))


def _installed():
    # type: () -> Dict[str, str]
    distributions = __import__("pkg_resources").WorkingSet()
    return {_plain(one.project_name): one.version for one in distributions}


def _without_installed(command):
    # type: (str) -> str
    """Leave the image's packages as they are. They were locked together, with these lines in view."""
    pip = _PIP.match(command)
    try:
        words = shlex.split(pip.group(3), comments=False) if pip else []
    except ValueError:
        return command
    asked = [word for word in words if not _HARMLESS_OPTION.match(word)]
    if not pip or not asked or any(word.startswith("-") for word in asked):
        return command
    installed, missing = dict(_installed(), **{"google-colab": "(a stand-in)"}), []
    for word in asked:
        # An address ends in the package's name.
        name = _plain(re.split(r"[=<>!~[@ ]|\.git\b", word.rstrip("/").split("#egg=")[-1].split("/")[-1])[0])
        if name in installed:
            journal.repair("colab-pip", name, installed[name])
            say("pip %s %s is skipped. The image has %s %s." % (pip.group(2), word, name, installed[name]))
        else:
            missing.append(word)
    if len(missing) == len(asked):
        return command
    options = [word for word in words if word not in asked]
    quoted = [__import__("pipes").quote(word) for word in options + missing]
    return " ".join([pip.group(1), pip.group(2)] + quoted) if missing else "true"
