"""Installs each release in api_survey.toml in a scratch folder, dumps its names, and writes the tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from datetime import date, datetime, timedelta, timezone
from functools import cache
from pathlib import Path
from tarfile import TarFile
from typing import Any

from packaging.version import InvalidVersion, Version
from uv import find_uv_bin

from dlstrata import paths
from dlstrata.downloads import git, mirrors
from dlstrata.downloads.pypi_index import files_of
from dlstrata.ecosystem import api
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.project.knowledge import LASAGNE_SOURCE
from dlstrata.redaction import redact
from scripts.lib import api_table, command_line

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HERE = Path(__file__).parent
# Dependencies are those of the release's day, but not older than the first good wheels for its Python.
EARLIEST = {"3.6": date(2018, 1, 1), "3.9": date(2021, 6, 1)}
# uv cannot parse the "pytz>=2011k" in old releases of pandas.
UV_SETTINGS = (
    'dependency-metadata = [{ name = "pandas", requires-dist = ["numpy", "python-dateutil", "pytz"] }]'
)


def run(what: str, *command: str | Path, folder: Path, env: Mapping[str, str]) -> None:
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, input="", capture_output=True, errors="replace", timeout=600
        )
    except subprocess.TimeoutExpired:
        raise Failed(f"Cannot {what} in ten minutes. Check its entry in api_survey.toml.") from None
    if done.returncode:
        cause = redact(done.stderr[-2000:])
        raise Failed(f"Cannot {what}. Check the network, and its entry in api_survey.toml.\n{cause}")


@cache
def uploads(name: str) -> dict[Version, date]:
    """Return the day on which each release's first file was uploaded."""
    source = mirrors.pypi()
    days: dict[Version, date] = {}
    for file in files_of(name, source, source.session()):
        try:
            version = Version(file.version or "")
        except InvalidVersion:
            continue
        if file.upload_time:
            days[version] = min(days.get(version, date.max), file.upload_time.date())
    return days


def uploaded(pin: str) -> date:
    name, version = pin.split("==")
    if Version(version) not in uploads(name):
        raise Unavailable(
            f"The index gives no date for {pin}. Check that version and {mirrors.pypi().setting}."
        )
    return uploads(name)[Version(version)]


@cache
def unreleased(work: Path) -> tuple[Path, date]:
    """Return the source of the Lasagne that projects get from git, and the day of its commit."""
    target = work / "lasagne.tar"
    url, revision = LASAGNE_SOURCE.rsplit("@", 1)
    git.archive(url, revision, target)
    with TarFile(target) as archive:
        archive.extractall(work / "lasagne", filter="data")
        return work / "lasagne/source", datetime.fromtimestamp(
            archive.getmembers()[0].mtime, timezone.utc
        ).date()


def interpreter(version: str, work: Path) -> Path:
    prefix = work / f"python{version}"
    if not (prefix / "bin/python").exists():
        create = ("micromamba", "create", "--yes", "--prefix", str(prefix), "--channel", "conda-forge")
        # Old source packages import NumPy to build, and librosa loads libsndfile.
        wanted = (f"python={version}", "setuptools", "wheel", "numpy", "libsndfile")
        run(f"install Python {version}", *create, *wanted, folder=work, env=os.environ)
    return prefix / "bin/python"


def install(version: str, requirements: list[str], as_of: date, home: Path) -> Path:
    """Install in the user site of a scratch home, and return the Python that finds it.

    On PYTHONPATH, backports such as enum34 would hide the standard library.
    """
    source = mirrors.pypi()
    python = interpreter(version, home.parent)
    (home / "uv.toml").write_text(UV_SETTINGS)
    run(
        f"install {requirements[0]}",
        *(
            find_uv_bin(),
            "pip",
            "install",
            "--config-file=uv.toml",
            "--cache-dir=uv",
            "--no-build-isolation",
            f"--python={python}",
        ),
        *(f"--target=.local/lib/python{version}/site-packages", f"--exclude-newer={as_of}", *requirements),
        folder=home,
        env={**os.environ, **source.environment(), "UV_DEFAULT_INDEX": source.url},
    )
    return python


def measure(rules: dict[str, Any], group: dict[str, Any], version: str, work: Path) -> api_table.Release:
    root = rules["root"]
    requirement = f"{api.PACKAGES[root]}=={version}"
    if group.get("unreleased"):
        source, day = unreleased(work)
        requirement = str(source)
    else:
        day = uploaded(requirement)
    dumps = {
        name: work / f"dumps/{root}-{version}-{name}.json" for name in group.get("backends", ["tensorflow"])
    }
    if not all(dump.exists() for dump in dumps.values()):
        print(f"Surveying {root} {version}.", file=sys.stderr)
        needs = rules.get("needs", []) + group.get("needs", [])
        newest = max([day, *(uploaded(need) for need in needs if "==" in need)])
        as_of = max(newest + timedelta(30), EARLIEST[group["python"]])
        with tempfile.TemporaryDirectory(dir=work) as folder:
            scratch = Path(folder)
            python = install(group["python"], [requirement, *needs], as_of, scratch)
            for backend, dump in dumps.items():
                env = {
                    "PATH": os.defpath,
                    "HOME": folder,
                    "LANG": "C.UTF-8",
                    "KERAS_BACKEND": backend,
                    "MPLBACKEND": "agg",
                    "THEANO_FLAGS": "cxx=,blas.ldflags=",
                }
                command = (python, HERE / "api_dump.py", json.dumps(rules), "dump.json")
                run(f"import {root} {version}", *map(str, command), folder=scratch, env=env)
                (scratch / "dump.json").replace(dump)
    return api_table.Release(version, day, [json.loads(dump.read_text()) for dump in dumps.values()])


def main() -> None:
    parser = argparse.ArgumentParser("scripts/survey-api", description=__doc__)
    parser.add_argument("packages", nargs="*", help="import names; all of them by default")
    parser.add_argument(
        "--work",
        type=Path,
        default=paths.cache() / "api-survey",
        help="holds the Pythons and the dumps; delete a dump to measure that release again",
    )
    options = parser.parse_args()
    survey = tomllib.loads((HERE / "api_survey.toml").read_text())
    if unknown := set(options.packages) - set(survey):
        raise BadInput(
            f"api_survey.toml has no {', '.join(sorted(unknown))}. Choose from {', '.join(survey)}."
        )
    work = options.work.resolve()
    (work / "dumps").mkdir(parents=True, exist_ok=True)
    for root in options.packages or survey:
        rules = {"root": root, **survey[root]}
        releases = [measure(rules, group, v, work) for group in rules["releases"] for v in group["versions"]]
        published = [version for version in sorted(uploads(api.PACKAGES[root])) if not version.is_prerelease]
        (api.TABLES / f"{root}.txt").write_text(api_table.table(rules, releases, published))


if __name__ == "__main__":
    command_line.run(main)
