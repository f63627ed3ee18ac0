"""One place owns the tests' containers and derived images, with their clean-up and time-outs."""

import sys
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from docker.errors import NotFound

from support.cli import ROOT, Done, command

SAMPLES = Path(__file__).resolve().parents[1] / "images" / "samples"
# Idle threads of OpenBLAS, OpenMP and MKL would spin, and take the cores from the tests that run meanwhile.
_NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}


def compare_layers(one, other):
    """Theano's cache is excused, since it differs whenever the build cache has lost it."""
    return command(sys.executable, ROOT / "scripts/lib/compare_layers.py", one, other)


def as_the_driver(folder):
    """Return the mounts that put a folder's files where the NVIDIA Container Toolkit puts the real driver."""
    return {f"/usr/lib/x86_64-linux-gnu/{file.name}:ro": file for file in folder.iterdir()}


class Containers:
    def __init__(self, client):
        self.client = client
        self._containers, self._images = [], []

    def start(self, image, *command, mounts=None, **options):
        """Starts as a careful user would: no network, a read-only root, and /tmp as Docker mounts it."""
        volumes = [
            f"{source}:{target}" for target, source in {"/samples:ro": SAMPLES, **(mounts or {})}.items()
        ]
        options = {"network_mode": "none", "read_only": True, "tmpfs": {"/tmp": ""}, **options}
        options["environment"] = _NO_SPINNING | (options.get("environment") or {})
        container = self.client.containers.create(image, list(command), volumes=volumes, **options)
        self._containers.append(container)
        container.start()
        return container

    def finish(self, container, timeout=1200):
        status = container.wait(timeout=timeout)["StatusCode"]
        out, err = (container.logs(stdout=wanted, stderr=not wanted).decode() for wanted in (True, False))
        return Done(status, out, err)

    def run(self, image, *command, **options):
        return self.finish(self.start(image, *command, **options))

    def tag(self):
        self._images.append(f"dlstrata-test:{uuid4().hex[:12]}")
        return self._images[-1]

    def derive(self, image, script):
        """The image as it is after a shell script has run in it."""
        container = self.start(image, "-ec", script, entrypoint="sh", read_only=False)
        self.finish(container).expect(0)
        tag = self.tag()
        container.commit(*tag.split(":"), changes='ENTRYPOINT ["/opt/dlstrata/bin/dlstrata"]\nCMD []')
        return tag

    def close(self):
        while self._containers:
            self._containers.pop().remove(force=True, v=True)
        for tag in self._images:
            with suppress(NotFound):
                self.client.images.remove(tag)


def rows(report, **wanted):
    return [row for row in report["results"] if wanted.items() <= row.items()]


def names(report, **wanted):
    return {row["name"] for row in rows(report, **wanted)}
