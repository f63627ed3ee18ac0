"""python -m scripts.lib.research_modules NAME ...: checks lines of ecosystem/research_modules.txt.

For each named distribution it downloads one file of a release of about 2019 and one of the latest, and reads
their modules. It runs no package. It corrects a module's spelling, and removes one that neither file has.
It prints the other modules and does not add them, since a project might use their names for its own.
"""

import re
import sys
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

import requests
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pypi_simple import DistributionPackage

from dlstrata import files
from dlstrata.downloads import archives, mirrors, pypi_index
from dlstrata.ecosystem import imports
from dlstrata.errors import BadInput, Unavailable
from scripts.lib import command_line, import_names

YEAR = 2019
LARGEST = 100_000_000  # In bytes, for one download.


def choose(offered: Iterable[DistributionPackage]) -> list[DistributionPackage]:
    """Return a file of the last release up to YEAR, or else of the first, and a file of the latest."""
    releases: dict[Version, list[DistributionPackage]] = {}
    for file in offered:
        if file.package_type in ("wheel", "sdist") and not file.is_yanked:
            try:
                releases.setdefault(Version(str(file.version)), []).append(file)
            except InvalidVersion:
                continue
    if not releases:
        return []
    of_the_day = (
        version
        for version, held in releases.items()
        if any(file.upload_time and file.upload_time.year <= YEAR for file in held)
    )
    return [
        min(releases[version], key=lambda file: (file.package_type != "wheel", file.size or 0))
        for version in sorted({max(of_the_day, default=min(releases)), max(releases)})
    ]


def modules_in(archive: Path, filename: str) -> set[str]:
    """Return the public top-level modules of a wheel, or those that a source package states."""
    if filename.endswith(".whl"):
        paths = [re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", name) for name in archives.names(archive)]
    else:
        archives.extract(archive, filename, lambda name: name == "top_level.txt", archive.parent)
        stated = archive.with_name("top_level.txt")
        paths = [f"{name}.py" for name in files.read_text(stated).split()] if stated.exists() else []
    return set(filter(None, map(import_names.module_of, paths)))


def _read(file: DistributionPackage, session: requests.Session) -> set[str]:
    with tempfile.TemporaryDirectory() as folder, session.get(file.url, stream=True) as answer:
        answer.raise_for_status()
        archive = Path(folder, "package")
        with archive.open("wb") as target:
            for chunk in answer.iter_content(1 << 20):
                target.write(chunk)
                if target.tell() > LARGEST:
                    return set()
        try:
            return modules_in(archive, file.filename)
        except archives.DAMAGE:
            return set()


def corrected(listed: Iterable[str], given: Collection[str]) -> list[str]:
    """Return the given modules that are listed, whatever their case and underscores."""

    def plain(module: str) -> str:
        return module.lower().replace("_", "")

    wanted = set(map(plain, listed))
    return sorted(module for module in given if plain(module) in wanted)


def check(table: Path, names: Iterable[str], source: mirrors.Source) -> None:
    lines = files.read_text(table).splitlines()
    head = [line for line in lines if line.startswith("#")]
    rows = {name: listed for name, *listed in (line.split() for line in lines if line and line not in head)}
    wanted = list(dict.fromkeys(map(canonicalize_name, names)))
    if unlisted := [name for name in wanted if name not in rows]:
        raise BadInput(f"{table.name} has no line for {', '.join(unlisted)}. Write one first.")
    with source.session() as session:
        for name in wanted:
            try:
                read = [_read(file, session) for file in choose(pypi_index.files_of(name, source, session))]
            except requests.RequestException as error:
                raise Unavailable(
                    f"Cannot download {name} ({type(error).__name__}). Check {source.setting}."
                ) from None
            given = {module for modules in read for module in modules}
            kept = [
                module
                for module in corrected(rows[name], given)
                if module in rows[name] or not (imports.package(module) or imports.rare_package(module))
            ]
            # A file that could not be read may be the one that has a module.
            if not (read and all(read)) and len(kept) < len(rows[name]):
                print(f"{name}: its modules could not be read, so its line stays.")
                continue
            rows[name] = kept
            others = f" It also has {', '.join(sorted(given - set(kept)))}." if given - set(kept) else ""
            print(f"{name}: {', '.join(kept) or 'no listed module, so its line is removed'}.{others}")
            body = [" ".join([row, *modules]) for row, modules in rows.items() if modules]
            files.write_text(table, "".join(f"{line}\n" for line in [*head, *body]))


def main() -> None:
    if not sys.argv[1:]:
        raise BadInput(str(__doc__).strip())
    check(imports.RESEARCH, sys.argv[1:], mirrors.pypi())


if __name__ == "__main__":
    command_line.run(main)
