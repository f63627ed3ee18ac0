"""Serves `plaidml.keras.install_backend()`, by which code took PlaidML as the backend of Keras."""

import types

from .. import notices
from ..devices.choice import NO_PLAIDML


def make(name):
    # type: (str) -> types.ModuleType
    module = types.ModuleType(name)
    vars(module).update(__path__=[], install_backend=lambda *_, **__: notices.announce([NO_PLAIDML]))
    return module
