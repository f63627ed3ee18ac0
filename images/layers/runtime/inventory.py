"""The image's copy of its locked packages, for the SBOM. A wheel's licence is known only once installed."""

import glob
import json
import re
from email.parser import HeaderParser
from typing import Dict

from ..common import tree
from ..common.layer import site_packages


def write(source: str, target: str) -> None:
    with open(source, encoding="utf-8") as stream:
        packages = json.load(stream)
    licences = _installed_licences()
    for package in packages:
        if package["source"] != "conda" and licences.get(package["name"]):
            package["license"] = licences[package["name"]]
    tree.write(target, json.dumps(packages, indent=1, sort_keys=True))


def _installed_licences() -> Dict[str, str]:
    found = {}
    for folder in [site_packages(), "/opt/dlstrata/private/*"]:
        for path in sorted(glob.glob(folder + "/*-info/METADATA") + glob.glob(folder + "/*-info/PKG-INFO")):
            with open(path, encoding="utf-8", errors="replace") as stream:
                fields = HeaderParser().parse(stream)
            classes = [
                c.split(" :: ")[-1] for c in fields.get_all("Classifier", []) if c.startswith("License")
            ]
            stated = fields.get("License-Expression") or fields.get("License", "")
            # Some packages put the whole licence text in this field.
            brief = stated if stated != "UNKNOWN" and "\n" not in stated else ""
            found[re.sub(r"[-_.]+", "-", fields.get("Name", "")).lower()] = brief or ", ".join(classes)
    return found
