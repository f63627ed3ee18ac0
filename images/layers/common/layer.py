"""Carries out one layer.json: install, unpack, then the stack's adjustments."""

import functools
import glob
import json
import os
import re
import shutil
import tempfile
import zipfile
from typing import Any, Dict, List, Optional, Set

from . import linking, ptx, symbols, tree
from .shell import fail, run

PREFIX = "/opt/conda"
LISTINGS = "/opt/dlstrata/listings"  # It lists the files that a project's packages may not replace.
# This runs pip without installing the files that the stack removes anyway: three fifths of CNTK's wheel.
_PIP = """
import fnmatch, json, runpy, sys, zipfile
unwanted, read = json.loads(sys.argv.pop(1)), zipfile.ZipFile._RealGetContents
def read_the_rest(archive):
    read(archive)
    archive.filelist = [
        member for member in archive.filelist
        if not any(
            fnmatch.fnmatchcase(member.filename, p) and member.filename.count("/") == p.count("/")
            for p in unwanted
        )
    ]
zipfile.ZipFile._RealGetContents = read_the_rest
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


@functools.lru_cache()
def site_packages() -> str:
    return run(tree.PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()


class Layer:
    def __init__(self, folder: str, before: Optional[Set[str]] = None) -> None:
        self.folder = folder
        self.name = os.path.basename(folder)
        self.before = tree.listing() if before is None else before
        with open(os.path.join(folder, "layer.json"), encoding="utf-8") as stream:
            self.plan: Dict[str, Any] = json.load(stream)
        self._private = "/opt/dlstrata/private/" + self.name
        self._places = {"site": site_packages(), "prefix": PREFIX}
        if "cuda" in self.plan:
            self._places["cuda"] = "/usr/local/cuda-" + self.plan["cuda"]

    def path(self, template: str) -> str:
        return template.format(**self._places)

    def install(self, prefix: str = PREFIX) -> None:
        self.install_packages(prefix)
        self.adjust()

    def install_packages(self, prefix: str = PREFIX) -> None:
        if os.path.exists(os.path.join(self.folder, "conda.txt")):
            run("sh", "/dlstrata-build/layers/common/conda.sh", self.folder, prefix)
        self.install_wheels()

    def install_wheels(self) -> None:
        self._pip(self.plan["pip"])
        self._pip(self.plan["private"], "--target", self._private)
        for file, members in self.plan["unpack"].items():
            (self._unpack if file.endswith(".whl") else self._unpack_conda)(file, members)

    def adjust(self) -> None:
        for pattern in self.plan["remove"]:
            for path in glob.glob(self.path(pattern)):
                tree.remove(path)
        for name, edit in sorted(self.plan["edits"].items()):
            self._edit(name, **edit)
        for pattern in self.plan["strip"]:
            for path in glob.glob(self.path(pattern), recursive=True):
                if os.path.isfile(path) and not os.path.islink(path) and path not in self.before:
                    symbols.strip(path)
        for path in tree.added(self.before) if "portable-ptx" in self.plan["steps"] else ():
            if path.endswith("/libtensorflow_cc.so.2"):
                ptx.make_portable(path)
        if self.plan["forward"] or self.plan["needs_driver"]:
            needs = linking.Needs(tree.added(self.before))
            linking.driver_stubs(needs, "/opt/dlstrata/stubs/" + self.name)
            for path, target in self.plan["forward"].items():
                linking.forwarder(self.path(path), target, needs.versioned(os.path.basename(path)))
        for path, target in self.plan["links"].items():
            tree.link(self.path(path), self.path(target))

    def _pip(self, files: List[str], *options: str) -> None:
        if files:
            offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-compile")
            paths = (os.path.join(self.folder, file) for file in files)
            # Only libraries are skipped, since pip itself may need a wheel's other files.
            unwanted = [p[len("{site}/") :] for p in self.plan["remove"] if re.match(r"{site}/.*\.so", p)]
            pip = ["-c", _PIP, json.dumps(unwanted)] if unwanted and not options else ["-m", "pip"]
            run(tree.PYTHON, *pip, "install", "--disable-pip-version-check", *offline, *options, *paths)

    def _unpack(self, wheel: str, members: Dict[str, str]) -> None:
        """Copy files out of a wheel, like `cp -R MEMBER FOLDER`, together with its licence files."""
        with zipfile.ZipFile(os.path.join(self.folder, wheel)) as archive:
            names = [name for name in archive.namelist() if not name.endswith(("/", "__init__.py"))]
            licences = "/usr/local/share/licenses/" + "-".join(wheel.split("-")[:2])
            targets = {
                name: os.path.join(licences, os.path.basename(name))
                for name in names
                if re.search(r"\.dist-info/(.*/)?licen[sc]e", name, re.IGNORECASE)
            }
            for member, folder in members.items():
                inside = [name for name in names if name == member or name.startswith(member + "/")]
                if not inside:
                    raise fail("{} holds no {}. Correct the stack's unpack table.".format(wheel, member))
                for name in inside:
                    targets[name] = os.path.join(
                        self.path(folder), os.path.relpath(name, os.path.dirname(member) or ".")
                    )
            for name, target in targets.items():
                os.makedirs(os.path.dirname(target), exist_ok=True)
                with archive.open(name) as source, open(target, "wb") as stream:
                    shutil.copyfileobj(source, stream, 1 << 20)
                if "/bin/" in name:
                    os.chmod(target, 0o755)

    def _unpack_conda(self, file: str, members: Dict[str, str]) -> None:
        """Move files out of a conda package, together with its licence files."""
        licences = "/usr/local/share/licenses/" + re.sub(r"\.(conda|tar\.bz2)$", "", file)
        with tempfile.TemporaryDirectory() as scratch:
            run("/dlstrata-build/tools/micromamba", "package", "extract", self.folder + "/" + file, scratch)
            if os.path.isdir(scratch + "/info/licenses"):
                shutil.copytree(scratch + "/info/licenses", licences)
            for member, folder in members.items():
                if not os.path.exists(os.path.join(scratch, member)):
                    raise fail("{} holds no {}. Correct the stack's unpack_conda table.".format(file, member))
                os.makedirs(self.path(folder), exist_ok=True)
                shutil.move(os.path.join(scratch, member), self.path(folder))

    def _edit(self, name: str, file: str, old: str, new: str) -> None:
        own = (os.path.join(folder, file) for folder in (self._private, "/opt/dlstrata/" + self.name))
        path = next(filter(os.path.exists, own), self.path("{site}/") + file)
        if path in self.before or not os.path.isfile(path):
            raise fail("The edit {}: the {} layer installs no {}.".format(name, self.name, file))
        with open(path, encoding="utf-8") as stream:
            text = stream.read()
        if old not in text:
            raise fail(
                "The edit {} does not fit {}. Correct its old text, or set it to false.".format(name, file)
            )
        tree.write(path, text.replace(old, new))
