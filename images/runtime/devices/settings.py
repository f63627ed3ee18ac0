"""Reads the user's keras.json, .theanorc and THEANO_FLAGS, however they were saved."""

import json
import os
import re
import shlex
import sys
from collections import OrderedDict

from .. import MYPY, paths
from ..errors import USAGE, Refusal
from .theanorc import parse

if MYPY:
    from typing import Any, Dict, Mapping  # noqa: F401

    Flags = Dict[str, str]

_CASED = {name.lower(): name for name in ("floatX", "DebugMode", "NanGuardMode")}
_KERAS_CHOICES = {
    "floatx": ("float16", "float32", "float64"),
    "image_data_format": ("channels_last", "channels_first"),
    "image_dim_ordering": ("tf", "th"),
}


def read_text(path):
    # type: (str) -> str
    try:
        with open(path, "rb") as stream:
            data = stream.read()
    except EnvironmentError as error:
        hint = "Docker mounts a folder where the source file is missing." if os.path.isdir(path) else ""
        raise Refusal(
            USAGE, "Cannot read %s: %s. %s" % (path, error.strerror, hint or "Check its permissions.")
        )
    # A legacy code page only spoils comments.
    text = re.sub("\r\n?", "\n", data.decode(_encoding(data), "replace"))
    return text if isinstance(text, str) else text.encode("utf-8")


def _encoding(data):
    # type: (bytes) -> str
    if sys.version_info >= (3, 6):
        return json.detect_encoding(data)
    import subprocess

    # Python 2.7 has no such call, so the image's Python 3 makes it. It reads only four bytes.
    script = "import json, sys; print(json.detect_encoding(bytes.fromhex(sys.argv[1])))"
    command = [paths.HOME + "/bin/python3", "-I", "-S", "-c", script, data[:4].encode("hex")]
    return subprocess.check_output(command).strip()


def _home(env):
    # type: (Mapping[str, str]) -> str
    return env.get("HOME") or os.path.expanduser("~")


def keras_path(env):
    # type: (Mapping[str, str]) -> str
    """Return the path of keras.json.

    KERAS_HOME also moves Keras's downloads, so DLSTRATA_KERAS_JSON can name the file alone.
    """
    return env.get("DLSTRATA_KERAS_JSON") or keras_own_path(env)


def keras_own_path(env):
    # type: (Mapping[str, str]) -> str
    return os.path.join(env.get("KERAS_HOME") or os.path.join(_home(env), ".keras"), "keras.json")


def keras_json(env):
    # type: (Mapping[str, str]) -> Dict[str, Any]
    """Read and check keras.json.

    Keras itself silently ignores a file that it cannot parse, or that is in a read-only home.
    """
    path = keras_path(env)
    text = read_text(path) if os.path.exists(path) else ""
    try:
        found = json.loads(text.strip() or "{}")
    except (ValueError, RuntimeError) as error:  # The second is for nesting that is too deep.
        raise Refusal(USAGE, "%s is not valid JSON (%s). Correct it or remove it." % (path, error))
    if not isinstance(found, dict):
        raise Refusal(USAGE, '%s must hold an object, such as {"backend": "theano"}.' % path)
    settings = {str(key).strip().lower(): value for key, value in found.items()}
    for key in set(settings) & (set(_KERAS_CHOICES) | {"backend"}):
        value = settings[key] = str(settings[key]).strip().lower()
        if value not in _KERAS_CHOICES.get(key, [value]):
            raise Refusal(
                USAGE, "In %s, %s must be one of: %s." % (path, key, ", ".join(_KERAS_CHOICES[key]))
            )
    if "epsilon" in settings:
        try:
            settings["epsilon"] = float(settings["epsilon"])
        except (TypeError, ValueError, OverflowError):
            raise Refusal(USAGE, "In %s, epsilon must be a number, such as 1e-07." % path)
    return settings


def _put(flags, key, value):
    # type: (Flags, str, str) -> None
    key = ".".join(_CASED.get(part, part) for part in key.strip().lower().split("."))
    value = value.strip()
    if key in ("device", "init_gpu_device", "floatX"):
        value = value.strip("'\"").lower()
    elif value.lower() in ("true", "false"):
        value = value.capitalize()
    flags[key] = value


def parse_flags(text):
    # type: (str) -> Flags
    flags = OrderedDict()  # type: Flags
    splitter = shlex.shlex(text, posix=True)
    splitter.whitespace, splitter.whitespace_split = ",", True
    try:
        items = [item for item in splitter if item.strip()]
    except ValueError as error:
        raise Refusal(USAGE, "THEANO_FLAGS cannot be read (%s). Check its quotes." % error)
    for item in items:
        key, equals, value = item.partition("=")
        if not equals:
            raise Refusal(
                USAGE, "In THEANO_FLAGS, '%s' has no value. Write key=value, with commas between." % item
            )
        _put(flags, key, value)
    return flags


def format_flags(flags):
    # type: (Flags) -> str
    def quoted(value):
        # type: (str) -> str
        return '"%s"' % re.sub(r'(["\\])', r"\\\1", value) if re.search(r"""[,'"#\\]""", value) else value

    return ",".join("%s=%s" % (key, quoted(value)) for key, value in flags.items())


def parse_theanorc(text, path):
    # type: (str, str) -> Flags
    flags = OrderedDict()  # type: Flags
    for number, key, value in parse(text):
        if not key:
            raise Refusal(
                USAGE, "%s, line %d: expected [section] or key = value. Correct that line." % (path, number)
            )
        _put(flags, key, value)
    return flags


def theanorc(env):
    # type: (Mapping[str, str]) -> Flags
    flags = OrderedDict()  # type: Flags
    for name in env.get("THEANORC", "~/.theanorc").split(os.pathsep):
        path = os.path.join(_home(env), name[2:]) if name.startswith("~/") else name
        if os.path.exists(path):
            flags.update(parse_theanorc(read_text(path), path))
    return flags
