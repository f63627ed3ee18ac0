"""Reads the project's keras.json. Of several, the one nearest to the top counts."""

import re
from collections.abc import Iterator

from dlstrata import files
from dlstrata.frameworks import KERAS_BACKENDS
from dlstrata.project.facts import Evidence, Facts
from dlstrata.project.readers.base import Reader

CHANNELS: dict[str, dict[str, object]] = {
    "first": {"image_dim_ordering": "th", "image_data_format": "channels_first"},
    "last": {"image_dim_ordering": "tf", "image_data_format": "channels_last"},
}
_QUOTED = re.compile(
    r"""image_(?:dim_ordering|data_format)["'`]? ?: ?["'`]?(?:(th|channels_first)|tf|channels_last)\b"""
)


def keras_settings(text: str) -> dict[str, object]:
    settings = files.parse_json(text.strip() or "{}")
    if not isinstance(settings, dict):
        raise ValueError("it holds no JSON object")
    settings = {str(key).strip().lower(): value for key, value in settings.items()}
    for key in CHANNELS["first"].keys() & settings.keys():
        allowed = [both[key] for both in CHANNELS.values()]
        settings[key] = str(settings[key]).strip().lower()
        if settings[key] not in allowed:
            raise ValueError(f"{key} must be {allowed[0]} or {allowed[1]}")
    # Keras 1 and 2 each read only their own key, and take their default if it is missing.
    same = (both for both in CHANNELS.values() if any(settings.get(key) == both[key] for key in both))
    return next(same, {}) | settings


def quoted_orders(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each channel order that a text gives as a line of keras.json, as a README does."""
    return (("first" if match[1] else "last", match) for match in _QUOTED.finditer(text))


def names_channels(text: str) -> bool:
    return any(f'"{key}"' in text.lower() for key in CHANNELS["first"])


def _read(path: str, text: str, facts: Facts) -> None:
    if facts.keras_json:
        return
    facts.keras_json, facts.keras_text = path, text
    backend = str(keras_settings(text).get("backend", "")).strip().lower()
    if backend in KERAS_BACKENDS:
        line = text.count("\n", 0, text.lower().find('"backend"')) + 1
        facts.backends.insert(0, (backend, Evidence(path, line, f"backend {backend}")))
    elif backend:
        facts.warnings.append(
            f"{path} names the backend {backend!r}, which is ignored. "
            f"Use one of: {', '.join(KERAS_BACKENDS)}."
        )


READER = Reader("keras", r"keras\.json", _read)
