"""The top layer: the runtime package, the mode programs, the manifest and the loader's index."""

import json
import os
import re
import shutil
import subprocess
import sys
from typing import Any, Dict, List

from runtime.devices import modes

from ..common import package, tree
from ..common.layer import PREFIX, Layer
from ..common.shell import fail, run
from ..theano import nvidia
from . import inventory

_WRITABLE = ["/var/cache/dlstrata", "/work"]
_LOADER = ["/etc/ld.so.conf.d/dlstrata.conf", "/etc/ld.so.cache"]
# The loader looks in these after its cache: in the first from glibc 2.33 on, and in the second up to 2.36.
_LAST_SEARCHED = ["/usr/lib/glibc-hwcaps/x86-64-v2", "/usr/lib/tls"]


def main(folder: str) -> None:
    layer = Layer(folder)
    layer.install()
    with open(shutil.copy(folder + "/manifest.json", "/opt/dlstrata"), encoding="utf-8") as stream:
        manifest: Dict[str, Any] = json.load(stream)
    inventory.write(folder + "/packages.json", "/opt/dlstrata/packages.json")
    _check_requirements(folder + "/checked.json")
    package.install("/dlstrata-build/runtime")
    _install_script("dlstrata", ["/usr/local/bin/" + name for name in ("dlstrata", *modes.known(manifest))])
    compilers = []
    if "nvcc" in manifest["extras"]:
        # They replace the links of the compiler layer, and the nvcc without libraries that XLA's tools bring.
        compilers = [PREFIX + "/bin/" + name for name in ("cc", "gcc", "c++", "g++")]
        compilers.append(os.path.realpath("/usr/local/cuda") + "/bin/nvcc")
        _install_script("compiler", compilers)
    if "pytorch" in manifest["backends"]:
        _install_script("stty", ["/usr/local/bin/stty"])
    for path in _WRITABLE:
        os.makedirs(path, exist_ok=True)
        os.chmod(path, 0o1777)
    tree.write("/opt/dlstrata/numa_node", "0\n")  # See runtime/hooks/numa.py.
    _index_libraries([layer.path(path) for path in manifest["library_dirs"]])
    # Apptainer's --nv names its folder only in LD_LIBRARY_PATH, which old scripts replace. Some of the
    # driver's libraries have its version in their names, so the whole folder is linked.
    for path in _LAST_SEARCHED:
        tree.link(path, "/.singularity.d/libs")
    if "theano" in manifest["backends"] and manifest["has_cuda"]:
        nvidia.gather_cudnn(int(manifest["cudnn"].split(".")[0]))
    if "notebook" in manifest["extras"]:
        _write_kernels(manifest)
    tree.export(
        layer.before,
        also=_WRITABLE + _LOADER + _LAST_SEARCHED + [path for path in compilers if path in layer.before],
    )


def _install_script(name: str, links: List[str]) -> None:
    program = shutil.copy(os.path.join(os.path.dirname(__file__), name + ".sh"), "/opt/dlstrata/bin/" + name)
    os.chmod(program, 0o755)
    for path in links:
        tree.link(path, program)


def _check_requirements(listing: str) -> None:
    """Catches a dependency that a stack on Python 2.7, which is locked without a resolver, left out."""
    with open(listing, encoding="utf-8") as stream:
        names = json.load(stream)
    if names:
        report = subprocess.run([tree.PYTHON, "-m", "pip", "check"], stdout=subprocess.PIPE).stdout.decode()
        for line in report.splitlines():
            if re.sub(r"[_.]", "-", line.partition(" ")[0]).lower() in names:
                raise fail(line + " Correct the stack's list of packages.")


def _index_libraries(more: List[str]) -> None:
    """Put the libraries in ld.so.cache, so that CUDA is found even if the user sets LD_LIBRARY_PATH."""
    folders = ["/usr/local/nvidia/lib", "/usr/local/nvidia/lib64", "/usr/local/cuda/lib64", *more]
    folders.append("/usr/local/cuda/extras/CUPTI/lib64")  # TensorFlow 1 aborts a trace that cannot load it.
    tree.write(_LOADER[0], "\n".join(folders) + "\n")
    run("/sbin/ldconfig")


def _write_kernels(manifest: Dict[str, Any]) -> None:
    """Write a Jupyter kernel for each mode, and one with no mode under the name that old notebooks use."""
    programs = {mode.name: mode.name for mode in modes.available(manifest)}
    programs["python" + manifest["python"][0]] = "dlstrata"
    for name, program in programs.items():
        kernel = {
            "argv": [
                "/usr/local/bin/" + program,
                tree.PYTHON,
                "-m",
                "ipykernel_launcher",
                "-f",
                "{connection_file}",
            ],
            "display_name": "Python {} ({})".format(
                manifest["python"], "best device" if program == "dlstrata" else name
            ),
            "language": "python",
        }
        tree.write("/usr/local/share/jupyter/kernels/{}/kernel.json".format(name), json.dumps(kernel))


if __name__ == "__main__":
    main(sys.argv[1])
