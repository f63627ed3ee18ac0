"""An image's bill of materials, as CycloneDX 1.6."""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from packageurl import PackageURL

from dlstrata import __version__
from dlstrata.errors import Failed
from dlstrata.stacks.lockfile import Package

MEDIA_TYPE = "application/vnd.cyclonedx+json"


def document(name: str, config_digest: str, locked: list[Package], system: str) -> dict[str, Any]:
    """Return the SBOM. `system` is the output of layers/base/packages.sh.

    The document holds no time stamp, so an image always gets the same one.
    """
    try:
        components = {c["bom-ref"]: c for c in [*map(_locked, locked), *_system(system)]}
    except (ValueError, TypeError):
        raise Failed(f"The package list of {name} is damaged. Build it again.") from None
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid5(NAMESPACE_URL, config_digest).urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "dlstrata", "version": __version__}]},
            "component": {"type": "container", "bom-ref": "image", "name": name, "version": config_digest},
        },
        "components": list(components.values()),
        "dependencies": [{"ref": "image", "dependsOn": list(components)}],
    }


def _locked(package: Package) -> dict[str, Any]:
    qualifiers = {"file_name": package.file}
    if package.channel:
        channel, subdir = package.channel.split("/")
        build = package.file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
        qualifiers = {"channel": channel, "subdir": subdir, "build": build}
    kind = package.source if package.source in ("conda", "pypi", "deb") else "generic"
    space = None
    if kind == "deb":  # Scanners match Debian's advisories by these.
        architecture = package.file.removesuffix(".deb").rpartition("_")[2]
        space, qualifiers = "debian", {"arch": architecture, "distro": "debian-12"}
    return _component(kind, space, package.name, package.version, qualifiers, package.license) | {
        "hashes": [{"alg": "SHA-256", "content": package.sha256}],
        "properties": [{"name": "dlstrata:use", "value": package.use}],
    }


def _system(listing: str) -> Iterator[dict[str, Any]]:
    (distribution, release), *packages = (line.split("\t") for line in listing.splitlines())
    yield {"type": "operating-system", "bom-ref": "os", "name": distribution, "version": release}
    for kind, name, version, architecture, licence in packages:
        qualifiers = {"arch": architecture, "distro": f"{distribution}-{release}"}
        yield _component(kind, distribution, name, version, qualifiers, licence)


def _component(
    kind: str, space: str | None, name: str, version: str, qualifiers: Mapping[str, str], licence: str | None
) -> dict[str, Any]:
    purl = PackageURL(kind, space, name, version, dict(qualifiers)).to_string()
    component = {"type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl}
    # Licences are given by name, since many packagers do not write a valid SPDX expression.
    return component | ({"licenses": [{"license": {"name": licence}}]} if licence else {})
