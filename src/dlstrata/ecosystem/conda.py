"""Tells which packages come from conda-forge or from Debian, since PyPI does not serve them well."""

from pathlib import Path

from dlstrata import files

TABLE = Path(__file__).with_suffix(".toml")
_DATA = files.parse_toml(TABLE.read_text(encoding="utf-8"))
FROM_CONDA_FORGE: frozenset[str] = frozenset(_DATA["from-conda-forge"])
WITH_ANY: dict[str, str] = _DATA["with-any"]
FROM_DEBIAN: dict[str, str] = _DATA["from-debian"]
