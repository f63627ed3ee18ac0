"""Copies of dlstrata that a test may change, as a later release will."""

import shutil
import sys

from support.cli import ROOT, command

_MAIN = "from dlstrata.cli.program import main; main()"


class Copy:
    def __init__(self, folder):
        self.folder = folder
        for name in ("src", "images"):
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))

    def python(self, *words, **options):
        return command(sys.executable, *words, env={"PYTHONPATH": self.folder / "src"}, **options)

    def invoke(self, *words, **options):
        return self.python("-c", _MAIN, *words, **options)


class NextRelease(Copy):
    """Its 9.2 and 10.0 stacks have gained a layer, and have moved a pin."""

    def __init__(self, folder):
        super().__init__(folder)
        for name in ("cuda9.2-cudnn7", "cuda10.0-cudnn7"):
            path = folder / f"images/stacks/{name}.toml"
            changes = '\n[layers.controller.conda]\npython = "3.12"\n[layers.keras.pypi]\nkeras = "==2.2.5"\n'
            (path.parent / f"parts/later-{name}.toml").write_text(path.read_text())
            path.write_text(f'format = 1\nextends = "parts/later-{name}"\ndefault = true\n{changes}')
