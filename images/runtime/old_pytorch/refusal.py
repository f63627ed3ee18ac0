"""Stops old code where its behaviour cannot be restored."""

import os
import sys

from .. import journal
from ..errors import UNAVAILABLE, Refusal, say

# The probes set this, so that one refusal does not end the others.
only_raises = False


def refuse(name, cause):
    # type: (str, str) -> None
    """End the process. An exception is not enough, since old scripts catch everything and go on."""
    refusal = Refusal(UNAVAILABLE, "PyTorch's old behaviour %s cannot be restored here: %s" % (name, cause))
    if only_raises:
        raise refusal
    sys.stdout.flush()
    say(str(refusal))
    journal.refusal(refusal)
    if "ipykernel" in sys.modules:  # Jupyter would show only that the kernel died.
        raise refusal
    os._exit(refusal.status)
