"""PyMC3: a process forked after the GPU has started cannot use it, so chains run in this one."""

import functools
import sys
from contextlib import contextmanager

from .. import MYPY, journal, notices
from . import guard

if MYPY:
    from typing import Any, Iterator  # noqa: F401


@contextmanager
def sampling():
    # type: () -> Iterator[None]
    yield
    if guard.CHOICES["theano"].device == "cpu":
        return
    module = vars(sys.modules["pymc3.sampling"])
    original = module["sample"]
    names = original.__code__.co_varnames[: original.__code__.co_argcount]

    @functools.wraps(original)
    def sample(*arguments, **options):
        # type: (*Any, **Any) -> Any
        options.update(zip(names, arguments))
        cores = options.pop("njobs", None) or options.pop("cores", None)
        if cores != 1:
            journal.repair("pymc3-one-process")
            notices.announce(
                ["PyMC3 runs its chains in one process, since a forked one cannot use the device."]
            )
        if cores and options.get("chains") is None and "chains" in names:
            # Keep the number of chains that PyMC3 would have run in parallel.
            options["chains"] = max(2, cores)
        return original(**dict(options, **{"cores" if "cores" in names else "njobs": 1}))

    module["sample"] = sample
