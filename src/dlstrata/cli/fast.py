"""`--fast`, which reaches an image as a variable. A record keeps that with the run's other variables."""

import os
from collections.abc import Mapping
from typing import Any

from dlstrata.errors import BadInput

VARIABLE = "DLSTRATA_FAST"


def is_wanted(option: bool) -> bool:
    value = os.environ.get(VARIABLE, "").strip()
    if value not in ("", "0", "1"):
        raise BadInput(f"{VARIABLE} is {value!r}. Set it to 1 or 0.")
    return option or value == "1"


def with_variable(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `run` or `submit` with `--fast` as an `--env`."""
    others = {name: value for name, value in arguments.items() if name != "fast"}
    given = arguments["env"] or []
    values = {
        name: value if equals else os.environ.get(name)
        for name, equals, value in (text.partition("=") for text in given)
    }
    # A repeat takes the recorded setting, whatever this shell has.
    follows_the_shell = not (arguments.get("again") or arguments.get("resume") or VARIABLE in values)
    if not (is_wanted(arguments["fast"]) if follows_the_shell else arguments["fast"]):
        return others
    for name in (VARIABLE, "NVIDIA_TF32_OVERRIDE"):
        if values.get(name) not in (None, "1"):
            raise BadInput(f"--env {name}={values[name]} contradicts --fast. Drop one of them.")
    return {**others, "env": [*given, f"{VARIABLE}=1"]}
