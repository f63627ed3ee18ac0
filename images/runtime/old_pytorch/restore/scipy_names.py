"""Names and a default that have left SciPy and NumPy."""

from __future__ import absolute_import

from importlib import import_module

from ... import MYPY
from ..wrapping import add, for_old_code
from .later_imports import when_imported

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_IMAGES = ("bytescale", "fromimage", "imfilter", "imread", "imresize", "imrotate", "imsave", "toimage")
_SPECIAL = ("comb", "factorial", "logsumexp")


def _export(module, name, value):
    # type: (Any, str, Any) -> None
    if name not in vars(module):
        add(module, name, value)
        if hasattr(module, "__all__"):
            module.__all__ = list(module.__all__) + [name]


def _read_for_ndimage(fname, flatten=False, mode=None):
    # type: (Any, Any, Any) -> Any
    return import_module("..scipy_images", __name__).imread(fname, flatten, mode)


def scipy_misc(written_for):
    # type: (Release) -> None
    def change(misc):
        # type: (Any) -> None
        if "imresize" in vars(misc):
            return
        images, special = import_module("..scipy_images", __name__), import_module("scipy.special")
        for name in _IMAGES:
            _export(misc, name, getattr(images, name))
        for name in _SPECIAL:
            _export(misc, name, getattr(special, name))

    def reach_by_attribute(scipy):
        # type: (Any) -> None
        """Importing scipy.stats or scipy.ndimage used to import scipy.misc too, and scripts count on that."""
        later = vars(scipy).get("__getattr__")

        def find(name):
            # type: (str) -> Any
            if name == "misc":
                return import_module("scipy.misc")
            if later is None:
                raise AttributeError("module 'scipy' has no attribute %r" % name)
            return later(name)

        scipy.__getattr__ = find

    when_imported("scipy", reach_by_attribute)
    when_imported("scipy.misc", change)
    when_imported("scipy.ndimage", lambda ndimage: _export(ndimage, "imread", _read_for_ndimage))


def _load(inner, file, mmap_mode=None, allow_pickle=True, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    return inner(file, mmap_mode, allow_pickle, *args, **kwargs)


def numpy_pickles(written_for):
    # type: (Release) -> None
    when_imported("numpy", lambda numpy: for_old_code(numpy, "load", _load))


def early_numpy_pickles(written_for):
    # type: (Release) -> None
    """It is a row of its own, since code for 0.x needs it on 1.0 too."""
    numpy_pickles(written_for)
