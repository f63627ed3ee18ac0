"""A record for each framework. The host's lists of them come from here, and the image's from its manifest."""

from dlstrata.frameworks import keras
from dlstrata.frameworks.cntk import CNTK
from dlstrata.frameworks.pytorch import PYTORCH
from dlstrata.frameworks.tensorflow import TENSORFLOW
from dlstrata.frameworks.theano import THEANO

# Their layers and modes come in this order.
FRAMEWORKS = {one.name: one for one in (THEANO, TENSORFLOW, CNTK, PYTORCH)}

# The rest is derived.

BACKENDS = tuple(FRAMEWORKS)  # This is what options, labels and JSON call them.
KERAS_BACKENDS = {name: one.keras for name, one in FRAMEWORKS.items() if one.keras}
KERAS_DEFAULT = next(name for name, backend in KERAS_BACKENDS.items() if backend.is_default)
MODES = {mode.name: mode for one in FRAMEWORKS.values() for mode in one.modes}
BY_PACKAGE = {one.package or name: name for name, one in FRAMEWORKS.items()}
# A module -> the framework that it brings in, or Keras.
BY_IMPORT = {"keras": "keras"} | {module: one.name for one in FRAMEWORKS.values() for module in one.imports}
VERSIONS = {name: one.versions for name, one in FRAMEWORKS.items()} | {"keras": keras.VERSIONS}
