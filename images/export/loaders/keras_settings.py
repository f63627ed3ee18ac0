"""Gives Keras the settings that a project's code makes. A custom layer may compute by them."""

from __future__ import absolute_import

import os
import re
import sys

from .. import MYPY, step

if MYPY:
    from typing import Any, Dict  # noqa: F401

_SETS = re.compile(
    r"""^[^#\n'"]*\bset_(image_data_format|image_dim_ordering|floatx|epsilon)"""
    r"""\(\s*['"]?([\w.+-]+)['"]?\s*\)""",
    re.MULTILINE,
)
_FORMATS = {"th": "channels_first", "tf": "channels_last", "channels_first": "th", "channels_last": "tf"}


def apply(backend, sources, channels):
    # type: (Any, Dict[str, str], Any) -> None
    """`sources` holds, by their paths, the files that use the custom code. `channels` is the user's word."""
    found = {}  # type: Dict[str, Dict[str, str]]
    for path, text in sorted(sources.items()):
        for name, value in _SETS.findall(text):
            if name == "image_dim_ordering":
                name, value = "image_data_format", _FORMATS.get(value, value)
            found.setdefault(name, {}).setdefault(value, path)
    if channels:
        found.pop("image_data_format", None)
    for name, values in sorted(found.items()):
        (value, path), cure = min(values.items()), "Give --project a folder with only this model's code."
        if len(values) > 1 or not re.match(r"channels_(first|last)$|float\d\d$|[\d.]+(e-?\d+)?$", value):
            cure = "Add --channels first or --channels last." if name == "image_data_format" else cure
            places = ", ".join("%s in %s" % pair for pair in sorted(values.items()))
            raise step.Refusal("The project sets Keras's %s to %s. %s" % (name, places, cure))
        step.note("Keras's %s is %s, as %s sets it." % (name, value, path))
        if hasattr(backend, "set_" + name):
            getattr(backend, "set_" + name)(float(value) if name == "epsilon" else value)
        else:
            backend.set_image_dim_ordering(_FORMATS[value])


def refuse_questions(keras):
    # type: (Any) -> None
    """Stop if a Lambda asks for the order of the channels, which nothing has told."""
    own = os.path.dirname(os.__file__)  # Python's library, with the installed packages.

    def guarded(original):
        # type: (Any) -> Any
        def ask():
            # type: () -> Any
            if not sys._getframe(1).f_code.co_filename.startswith(own):
                raise step.Refusal(
                    "Its own code asks Keras for the order of the channels, and its file does not hold that. "
                    "Add --channels first or --channels last."
                )
            return original()

        return ask

    for name in ("image_data_format", "image_dim_ordering"):
        if hasattr(keras.backend, name):
            setattr(keras.backend, name, guarded(getattr(keras.backend, name)))
