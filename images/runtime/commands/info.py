"""Shows this image's versions, the devices in reach, and which modes can run."""

import json
from typing import List

from .. import manifest as manifests
from ..devices import cards, driver
from . import options, output


def main(outer: str, arguments: List[str]) -> int:
    given = options.Parser("info", __doc__).parse_args(arguments)
    manifest = manifests.load()
    chosen = options.pick_modes(outer, [], manifest)
    obstacles = options.obstacles(chosen, manifest)
    gpus = driver.probe()["cards"]
    if given.json:
        shown = ("stack", "cuda", "cudnn", "python", "driver", "backends", "extras", "versions", "support")
        document = {
            "schema": 1,
            **{key: manifest[key] for key in shown},
            "has_cuda": manifest["has_cuda"],
            "cpu": cards.cpu_name(),
            "gpus": gpus,
        }
        document["modes"] = [
            {"name": mode.name, "usable": mode.name not in obstacles, "reason": obstacles.get(mode.name)}
            for mode in chosen
        ]
        print(json.dumps(document, indent=1))
        return 0
    title = "{stack}: CUDA {cuda}, cuDNN {cudnn}, Python {python}; needs driver {driver} or newer"
    print((title if manifest["has_cuda"] else "{stack} without CUDA: Python {python}").format(**manifest))
    for backend in manifest["backends"]:
        versions = manifest["versions"][backend]
        print(
            "  "
            + ", ".join(
                "{} {}".format(n, versions[n]) for n in (backend, "bridge", "keras", "numpy") if n in versions
            )
        )
    print("CPU: " + cards.cpu_name())
    print(
        "GPU: "
        + (", ".join("{name} (compute {capability})".format(**card) for card in gpus) or "none")
        + "\n"
    )
    lines = [(m.name, "no: " + obstacles[m.name] if m.name in obstacles else "yes") for m in chosen]
    output.print_table(("mode", "usable"), lines)
    return 0
