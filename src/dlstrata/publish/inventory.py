"""Asks an image what it holds, for its SBOM."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from dlstrata import paths
from dlstrata.engine import Image
from dlstrata.errors import Failed
from dlstrata.publish import sbom
from dlstrata.runners.interface import Job, Runner
from dlstrata.stacks.lockfile import Package


def bill_of_materials(runner: Runner, image: Image, name: str, config_digest: str) -> dict[str, Any]:
    def output(script: str) -> str:
        errors: list[str] = []
        status, text = runner.run(Job(image.id, ["-c", script], entrypoint=["/bin/sh"]), errors.append)
        if status:
            raise Failed(f"Cannot list the packages of {name}: {' '.join(errors)}. Build it again.")
        return text

    try:
        # This is the image's own copy of its lock, so that a pulled or older image is described correctly.
        locked = TypeAdapter(list[Package]).validate_json(output("cat /opt/dlstrata/packages.json"))
    except ValidationError:
        raise Failed(f"The package list in {name} is damaged or too new. Build it again.") from None
    system = output((paths.IMAGES / "layers" / "base" / "packages.sh").read_text())
    return sbom.document(name, config_digest, locked, system)
