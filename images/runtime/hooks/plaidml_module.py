"""Serves `plaidml.keras.install_backend()`, by which code took PlaidML as the backend of Keras."""

import types

from .. import journal, notices
from ..devices.choice import NO_PLAIDML


def _install_backend(*_, **__):
    # type: (*object, **object) -> None
    notices.announce([NO_PLAIDML])
    journal.repair("plaidml")


def make(name):
    # type: (str) -> types.ModuleType
    module = types.ModuleType(name)
    vars(module).update(__path__=[], install_backend=_install_backend)
    return module
