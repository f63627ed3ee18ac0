"""Finds the packages that an added package imports as it loads, although its metadata does not name them."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from dlstrata import frameworks
from dlstrata.downloads import archives
from dlstrata.downloads.store import Store
from dlstrata.ecosystem import imports
from dlstrata.project import knowledge
from dlstrata.project.readers import python
from dlstrata.stacks.lockfile import Package, importable_versions

_LARGEST = 3_000_000  # In bytes. Larger packages are slow to read, and mostly state what they need.
_NEVER_ADDED = {
    *sys.stdlib_module_names,
    *frameworks.BY_IMPORT,
    *knowledge.UNSERVED,
    "keras",
    "pkg_resources",
}


def is_readable(package: Package) -> bool:
    is_added = (package.layers, package.use) == (["packages"], "install")
    return is_added and package.source != "conda" and package.size <= _LARGEST


def of(package: Package, locked: Sequence[Package], store: Store) -> list[str]:
    """Return the well-known packages that `package` cannot be imported without, and that the lock lacks."""
    store.fetch([package])
    texts = {}
    for path, text in archives.python_files(store.path(package), package.file).items():
        inside = path.partition("/")[2].removeprefix("src/") if package.is_source else path
        texts[inside.removesuffix(".py").replace("/", ".")] = text
    held = importable_versions(locked)
    given = {module for name in held for module in (name.replace("-", "_"), *imports.modules(name))}
    needed = (
        imports.package(module)
        for module in _loaded_by(package.name, texts)
        if module.partition(".")[0] not in _NEVER_ADDED and given.isdisjoint(knowledge.prefixes(module))
    )
    return sorted({name for name in needed if name and not (name in held or knowledge.NEVER.fullmatch(name))})


def _loaded_by(name: str, texts: Mapping[str, str]) -> Iterator[str]:
    """Yield the modules of other packages that importing this one loads. `texts` are by dotted path."""

    def files(module: str) -> list[str]:
        paths = (f"{start}{end}" for start in knowledge.prefixes(module) for end in (".__init__", ""))
        return [path for path in paths if path in texts]

    roots = {path.partition(".")[0] for path in texts}
    own = [root for root in sorted(roots) if name in (knowledge.package_of(root), imports.rare_package(root))]
    pending, seen = [path for root in own for path in files(root)], set()
    while pending:
        if (path := pending.pop()) in seen:
            continue
        seen.add(path)
        for one in (one for one in python.read(path, texts[path]).imports if not one.optional):
            dots, module = re.findall(r"^(\.*)(.*)", one.name)[0]
            beside = ".".join([*path.split(".")[: -len(dots) or -1], module])
            if dots or module.partition(".")[0] in roots:
                pending += files(beside if dots else module)
            elif files(beside) != files(path.rpartition(".")[0]):  # Python 2 looks beside the file first.
                pending += files(beside)
            else:
                yield module
