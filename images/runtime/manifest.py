"""What the build recorded about this image."""

import json

from . import MYPY, paths

if MYPY:
    from typing import Any, Mapping

    Manifest = Mapping[str, Any]


def load():
    # type: () -> Manifest
    with open(paths.HOME + "/manifest.json") as stream:
        manifest = json.load(stream)  # type: Manifest
    return manifest
