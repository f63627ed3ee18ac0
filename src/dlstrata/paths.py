"""Where dlstrata's own files are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent
# The wheel carries images/ inside the package; a checkout has it at the top.
IMAGES = _PACKAGE / "images" if (_PACKAGE / "images").is_dir() else _PACKAGE.parents[1] / "images"
WORK = "/work"  # Where a container has the project.
JOB_FOLDER = "dlstrata-job-"  # How the name of a job's folder starts. One in a project is no part of that.
HOME = "/home/user"  # The home of a project's container.


def cache() -> Path:
    chosen = os.environ.get("DLSTRATA_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("dlstrata")


def data() -> Path:
    """Return the folder for what cannot be downloaded or built again."""
    chosen = os.environ.get("DLSTRATA_DATA")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("dlstrata")
