"""A user who is not root, for tests that run as root. Otherwise it is the tests' own user."""

import os
from dataclasses import dataclass
from pathlib import Path

from dlstrata import paths

_CAPABILITY = "+dac_override"  # It lets the user reach the tests' Python, the download store and the engine.


@dataclass
class OtherUser:
    folder: Path
    uid: int = os.getuid() or 4321

    def options(self):
        """Give the folder to the user, and return the options with which `invoke` runs as them."""
        if os.getuid():
            return {}
        for path in (self.folder, *self.folder.rglob("*")):
            os.chown(path, self.uid, self.uid)
        wrapper = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        wrapper += [f"--inh-caps={_CAPABILITY}", f"--ambient-caps={_CAPABILITY}"]
        return {
            "wrapper": wrapper,
            "env": {"DLSTRATA_DATA": self.folder / "data", "DLSTRATA_CACHE": paths.cache()},
        }
