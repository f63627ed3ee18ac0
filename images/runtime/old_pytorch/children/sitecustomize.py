"""Gives the old behaviour to the Pythons that a script starts. The command puts this on their path."""

import os
import sys
from importlib import import_module

_HERE = os.path.dirname(os.path.abspath(__file__))


def _install():
    # type: () -> None
    runtime = os.path.dirname(os.path.dirname(_HERE))
    package = os.path.basename(runtime) + ".old_pytorch"
    sys.path.insert(0, os.path.dirname(runtime))
    try:
        install = import_module(package + ".install")
    finally:
        del sys.path[0]
    release = import_module(package + ".table").release(os.environ["DLSTRATA_PYTORCH_AS"])
    install.at_start(release)
    when_imported = import_module(package + ".restore.later_imports").when_imported
    when_imported("torch", lambda _: install.after_import(release))


def _run_the_hidden_one():
    # type: () -> None
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        import_module(__name__)
    except ImportError:
        sys.modules[__name__] = this
    sys.modules["_dlstrata_children"] = this  # Python 2.7 would otherwise empty this module.


if os.environ.get("DLSTRATA_PYTORCH_AS"):
    _install()
_run_the_hidden_one()
