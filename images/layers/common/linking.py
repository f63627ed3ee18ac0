"""Generates small libraries from what the wheels leave undefined. NVIDIA's binaries are never changed."""

import os
import re
import tempfile
from typing import Iterable, List, Set, Tuple

from . import tree
from .shell import run

_TOOLS = "/dlstrata-build/toolchain/bin/x86_64-conda-linux-gnu-"
# soname -> its functions' names, and its code for "there is no driver"
_DRIVER = {"libcuda.so.1": (r"cu[A-Z]", 100), "libnvidia-ml.so.1": (r"nvml", 9)}


def tool(name: str, *arguments: str) -> str:
    return run(_TOOLS + name, *arguments)


class Needs:
    """The libraries, and the (symbol, version) pairs, that some files expect from elsewhere."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.sonames: Set[str] = set()
        self.symbols: Set[Tuple[str, str]] = set()
        for path in paths:
            if re.search(r"\.so(\.\d+)*$", path) and os.path.isfile(path) and not os.path.islink(path):
                text = tool("readelf", "--wide", "--dynamic", "--dyn-syms", path)
                self.sonames.update(re.findall(r"\(NEEDED\).*\[(.*)\]", text))
                self.symbols.update(re.findall(r" UND (\w+)(?:@(\S+))?", text))

    def versioned(self, soname: str) -> List[str]:
        """Return the symbols that are expected from one library.

        NVIDIA names their version after its soname.
        """
        return sorted(name for name, version in self.symbols if version == soname)


def driver_stubs(needs: Needs, folder: str) -> None:
    """Build stubs that let GPU wheels import with no driver.

    `folder` is on no search path, so the stubs never hide the real driver.
    """
    for soname, (pattern, no_driver) in _DRIVER.items():
        if soname in needs.sonames:
            functions = [
                'const char *%s(void) { return "no NVIDIA driver"; }' % name
                if name == "nvmlErrorString"
                else "int %s(void) { return %d; }" % (name, no_driver)
                for name in sorted({name for name, _ in needs.symbols if re.match(pattern, name)})
            ]
            library(os.path.join(folder, soname), "\n".join(functions))


def forwarder(path: str, target: str, symbols: Iterable[str] = ()) -> None:
    """Build a library that passes calls on to `target`.

    Only versioned symbols need code, since the loader finds the others itself.
    """
    soname, symbols = os.path.basename(path), list(symbols)
    jumps = "\n".join(
        '__asm__(".text; .globl from_{0}; .type from_{0}, @function; from_{0}: jmp to_{0}@PLT;'
        ' .symver from_{0}, {0}@{1}; .symver to_{0}, {0}@{2}");'.format(name, soname, target)
        for name in symbols
    )
    library(path, jumps, symbols, needs=(target, symbols))


def library(
    path: str,
    source: str,
    versioned: Iterable[str] = (),
    needs: Tuple[str, Iterable[str]] = ("", ()),
    search: str = "/opt/conda/lib",
) -> None:
    """Compile C text.

    `needs` names a library to depend on, with the versioned symbols taken from it. The loader looks for it in
    `search` too.
    """
    soname = os.path.basename(path)
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-shared", "-fPIC", "-s", "-O1", "-Wl,-soname," + soname, "-Wl,-rpath," + search]
        if needs[0]:
            # Linking against a dummy of the library keeps this layer independent of the one with the real
            # library.
            likeness = os.path.join(scratch, needs[0])
            library(likeness, "\n".join("void %s(void) {}" % name for name in needs[1]), needs[1])
            options += ["-Wl,--no-as-needed", likeness]
        names = "".join(name + "; " for name in versioned)
        if names:
            tree.write(scratch + "/versions", "%s { global: %slocal: *; };" % (soname, names))
            options.append("-Wl,--version-script=" + scratch + "/versions")
        tree.write(scratch + "/library.c", source + "\n")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        tool("gcc", "-o", path, scratch + "/library.c", *options, "-ldl")
