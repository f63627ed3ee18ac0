"""A current PyTorch for the CPU, in place of the one on a GPU machine, which the emulator cannot run."""

import sys

from filelock import FileLock

from support.cli import ROOT, command


def install(shared_folder):
    """Return the folder of its Python. A container must mount that at the same path."""
    folder = shared_folder / "pytorch"
    with FileLock(f"{folder}.lock"):
        if not (folder / "bin/python").exists():
            command(sys.executable, ROOT / "scripts/lib/conda_tool.py", "micromamba", shared_folder).expect(0)
            create = [
                shared_folder / "micromamba",
                "create",
                "--yes",
                "--channel=conda-forge",
                "--prefix",
                folder,
            ]
            packages = ["python=3.12", "pytorch-cpu", "numpy", "libblas=*=*openblas"]
            command(*create, *packages, env={"MAMBA_ROOT_PREFIX": shared_folder / "mamba"}).expect(0)
    return folder
