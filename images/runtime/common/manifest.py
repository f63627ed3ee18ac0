"""What the build recorded about this image."""

import json

from . import MYPY

if MYPY:
    from typing import Any, Dict

    Manifest = Dict[str, Any]


def load():
    # type: () -> Manifest
    with open("/opt/dlstrata/manifest.json") as stream:
        manifest = json.load(stream)  # type: Manifest
    return manifest
