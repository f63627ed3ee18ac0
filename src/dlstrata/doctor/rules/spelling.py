"""Turns the names in errors and in lines of source into the names that the API tables use."""

import re

from dlstrata.ecosystem import api

# What nearly all code calls these modules.
_ALIASES = {
    "F": "torch.nn.functional",
    "Image": "PIL.Image",
    "K": "keras.backend",
    "T": "theano.tensor",
    "az": "arviz",
    "mpl": "matplotlib",
    "nn": "torch.nn",
    "np": "numpy",
    "nx": "networkx",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
    "pm": "pymc3",
    "slim": "tensorflow.contrib.slim",
    "sp": "scipy",
    "tf": "tensorflow",
    "tt": "theano.tensor",
}
# TensorFlow and Keras assemble their public modules from others, whose names then show in errors.
_REWRITES = (
    (r"^tensorflow_core\b", "tensorflow"),
    (r"^tensorflow_estimator\.python\.estimator\.api\._v\d\b", "tensorflow"),
    (r"^(?:tensorflow\.python\.)?keras\.api\._v\d\b|^keras\._tf_keras\b", "tensorflow"),
    (r"^tensorflow\.python\.keras\.api\b", "tensorflow"),
    (r"^tensorflow\.(?:_api\.v\d|tools\.api\.generator\.api)\b", "tensorflow"),
    (r"^tensorflow\.compat\.v1\b", "tensorflow"),
    (r"^keras\.(?:api|src)\b", "keras"),
    (r"^tensorflow\.python\.(?:ops\.nn|layers\.layers|summary\.summary|ops\.(?:image|linalg)_ops)$", None),
    (r"^tensorflow\.python\.training\.training$", "tensorflow.train"),
)


def public(module: str) -> str:
    """Return the name under which users import a module that an error names."""
    for pattern, name in _REWRITES:
        short = name or "tensorflow." + module.rpartition(".")[2].removesuffix("_ops")
        module = re.sub(pattern, short, module)
    return module


def expanded(written: str) -> str:
    """Return a dotted name of the source in full, as far as its first part is a usual alias."""
    first, dot, rest = written.partition(".")
    return _ALIASES.get(first, first) + dot + rest


def is_surveyed(name: str) -> bool:
    return name.partition(".")[0] in api.PACKAGES


def dotted_names(line: str) -> list[str]:
    return re.findall(r"[A-Za-z_]\w*(?:\.\w+)*", line)


def is_distinctive(name: str) -> bool:
    """Tell whether a name is unlikely to be the user's own, as a plain word such as `load` may be."""
    return "_" in name.strip("_") or name != name.lower()
