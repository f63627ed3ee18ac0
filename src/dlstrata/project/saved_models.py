"""Finds the saved Keras models that the code loads. A Keras older than the one that saved them may refuse."""

import posixpath
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dlstrata import confinement, files
from dlstrata.project import tree
from dlstrata.project.facts import Demand, Evidence, Facts, Source, Use
from dlstrata.project.readers import python
from dlstrata.versions import numeric

_LOADS = re.compile(r"\b(?:load_model|model_from_json|model_from_yaml)\(")
_TF_KERAS = re.compile(r"\b(?:tf|tensorflow)(?:\.python)?(?:\.| import )keras\b")
_SUFFIXES = (".h5", ".hdf5", ".hdf", ".keras", ".model", ".json", ".yaml", ".yml")
_MOST_ENTRIES = 20_000
_MOST_MODELS = 20
_READ = 1_000_000  # HDF5 has a model's description before its weights.
_VERSION = r"(\d\.\d{1,2}\.\d{1,2})(-tf)?"
_IN_TEXT = re.compile(rf"""keras_version"?: {{0,4}}["']?{_VERSION}""")
# HDF5 stores the text of an attribute after its length, apart from its name.
_IN_HDF5 = re.compile(rf"[\x05-\x0a]\x00{{7}}{_VERSION}")
# The version that tf.keras gave for itself -> the first TensorFlow that had it.
_FIRST_TENSORFLOW = {"2.1.6": "1.9", "2.2.4": "1.13", "2.3.0": "2.2"}


def add_demands(project: Path, facts: Facts) -> None:
    loading = [
        (source, call.start())
        for source in facts.sources.values()
        if "keras" in source.code and (call := _LOADS.search(source.code))
    ]
    named = [{re.split(r"[/\\]", text)[-1] for text in python.strings(source)} for source, _ in loading]
    wanted = {name for names in named for name in names if name.lower().endswith(_SUFFIXES)}
    entries = islice(tree.entries(project), _MOST_ENTRIES if wanted else 0)
    paths = islice((path for path, entry in entries if entry.name in wanted), _MOST_MODELS)
    for path in paths:
        version = _saved_by(project, path)
        for (source, position), names in zip(loading, named, strict=True):
            if version and posixpath.basename(path) in names and (demand := _demand(*version, source)):
                line = source.place(position, "").line
                place = Evidence(source.path, line, f"loads {path}, which Keras {''.join(version)} saved")
                source.uses.append(Use(demand, place, position, on_load=False))


def _saved_by(project: Path, path: str) -> tuple[str, str] | None:
    """Return the version in a file that describes a model. Weights alone load on other versions too."""
    found = None
    with suppress(OSError, ValueError), confinement.file(project, path).open("rb") as stream:
        data = stream.read(_READ)
        if not data.startswith(b"\x89HDF"):
            found = _IN_TEXT.search(files.decode(data))
        elif b"model_config" in data:
            found = _IN_HDF5.search(data.decode("latin-1"))
    return (found[1], found[2] or "") if found else None


def _demand(version: str, suffix: str, source: Source) -> Demand | None:
    if suffix:
        return ("tensorflow", f">={_FIRST_TENSORFLOW[version]}") if version in _FIRST_TENSORFLOW else None
    major, minor, _ = numeric(version)
    if major == 2 and minor >= 4:  # From here on, Keras is TensorFlow's own.
        return "tensorflow", f">=2.{3 if minor == 4 else minor}"
    return None if major < 2 or _TF_KERAS.search(source.code) else ("keras", f">={version}")
