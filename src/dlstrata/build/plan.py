"""Turns a variant and its lock into what the Dockerfile reads: files, arguments and the manifest."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass

from dlstrata import __version__
from dlstrata.ecosystem import system
from dlstrata.errors import BadInput
from dlstrata.frameworks import FRAMEWORKS, KERAS_BACKENDS, MODES, keras
from dlstrata.frameworks.record import Framework
from dlstrata.gpus import support
from dlstrata.redaction import without_login
from dlstrata.stacks import catalog, cpu_builds
from dlstrata.stacks.features import ADDED
from dlstrata.stacks.lockfile import Lock, Package, assign, versions, without_device
from dlstrata.stacks.schema import Layer, Stack
from dlstrata.stacks.variant import Variant

# The Dockerfile switches these layers on and off by an argument.
_SWITCHED = ("cuda", "keras", "compiler", "theano", "compat", "tensorflow", "bridge", "cntk", *ADDED)
OWN_STAGES = ("python", "controller", "numpy", *_SWITCHED, "runtime")  # Any other layer gets a plain stage.


@dataclass(frozen=True)
class Plan:
    packages: dict[str, Package]  # path in the build context -> locked file
    texts: dict[str, str]  # path in the build context -> content
    installer: Package
    arguments: dict[str, str]
    labels: dict[str, str]
    sources: dict[str, str]  # stage -> the file of the source package whose wheel it builds
    on_pytorch: frozenset[str] = frozenset()  # Those of these stages that see the image's PyTorch.


def make(variant: Variant, lock: Lock) -> Plan:
    stack, driver_cuda = _with_own_cuda(variant, lock)
    if variant.cpu_only:
        lock = cpu_builds.swapped(lock, variant.layers)
        stack = _without_gpu_steps(stack)
    assigned = assign(lock, variant.layers)
    if variant.base and assigned.get("system"):
        raise BadInput(
            f"The system packages of {stack.name} are Debian's, and do not fit a --base. "
            "Install them in that image, and remove the system layer."
        )
    for_building = [p for p in assigned.get("packages", []) if p.use == "build"]
    assigned = {name: [p for p in members if p.use != "build"] for name, members in assigned.items()}
    shipped = [package for packages in assigned.values() for package in packages]
    # Builder stages may need the compiler even where the image leaves it out.
    compiles = not variant.cpu_only or _compiles(stack, assigned)
    assigned["compiler"] = assign(lock, ["python", "compiler"])["compiler"] if compiles else []
    if not compiles:
        stack = stack.model_copy(update={"layers": stack.layers | {"compiler": Layer()}})
    assigned.setdefault("runtime", [])

    packages, texts = {}, {}
    for name, members in assigned.items():
        # The first stage installs the controller too, since every later step runs on it.
        folder = "files/python/controller" if name == "controller" else f"files/{name}"
        places = {folder: [p for p in members if p.use != "apart"]}
        for package in (p for p in members if p.use == "apart"):
            # The installer must see a Python in order to place modules.
            python = [p for p in assigned["python"] if p.name == "python"]
            places.setdefault(f"{folder}/conda-{package.prefix}", python).append(package)
        for place, held in places.items():
            packages.update({f"{place}/{package.file}": package for package in held})
            installed = [p for p in held if p.source == "conda" and p.use in ("install", "apart")]
            if conda := [f"file:///dlstrata-build/{place}/{p.file}" for p in installed]:
                texts[f"{place}/conda.txt"] = "\n".join(["@EXPLICIT", *conda, ""])
        needs_driver = name in FRAMEWORKS and FRAMEWORKS[name].has_cpu_build and not variant.cpu_only
        texts[f"{folder}/layer.json"] = _dumps(_layer_plan(name, stack, members, needs_driver))
    sources = {_source_stage(p): p for p in assigned.get("packages", []) if p.is_source}
    lent = {package.file for package in shipped if package.name == "torch"}
    for stage, source in sources.items():
        tools = [package for package in for_building if package.file in source.built_with]
        packages.update({f"files/{stage}/{package.file}": package for package in (source, *tools)})
        texts[f"files/{stage}/source.json"] = _dumps(
            {"file": source.file, "built_with": [file for file in source.built_with if file not in lent]}
        )
    texts["files/runtime/checked.json"] = _dumps(_listed_by_hand(stack, shipped))
    texts["files/runtime/manifest.json"] = _dumps(_manifest(variant, stack, lock, shipped))
    # This one holds no more than warming needs, so that stacks can share the compiled modules.
    texts["files/theano-cache/manifest.json"] = _dumps(
        {"backends": ["theano"], "extras": [], "modes": [asdict(MODES["theano-cpu"])]}
    )
    warms_gpu = _warms_gpu(variant, assigned)
    if warms_gpu:
        texts["files/theano-gpu-cache/manifest.json"] = _dumps(_for_warming_gpu(stack))
    texts["files/runtime/packages.json"] = _dumps(
        [
            p.model_dump(
                exclude={"gpu", "layers", "needs", "built_with", "asked", "prefix"}, exclude_defaults=True
            )
            for p in shipped
            if p.source != "deb"  # dpkg lists those.
        ]
    )

    arguments = {f"{n.upper()}_LAYER": n if n in variant.layers else "empty" for n in _SWITCHED}
    if "numpy" in variant.layers:
        arguments["KERAS_LAYER"] = "numpy"
    arguments["THEANO_CACHE_LAYER"] = "theano-cache" if "theano" in variant.layers else "empty"
    arguments["THEANO_GPU_CACHE_LAYER"] = "theano-gpu-cache" if warms_gpu else "empty"
    only_wheels = all(package.file.endswith(".whl") for package in assigned.get("packages", []))
    arguments["PACKAGES_BUILDER"] = "python" if only_wheels else "compiler-and-numpy"
    arguments |= {"CUDA_VERSION": stack.cuda, "CUDNN_VERSION": stack.cudnn, "DRIVER_CUDA": driver_cuda}
    arguments["VISIBLE_CARDS"] = "void" if variant.cpu_only else "all"
    for name in ("theano-cpu", "theano-gpu", "theano-gpu-dnn"):
        arguments[name.upper().replace("-", "_")] = MODES[name].theano_flags
    labels = {
        "org.opencontainers.image.title": "dlstrata",
        "org.opencontainers.image.description": (
            ("No CUDA" if variant.cpu_only else f"CUDA {stack.cuda}, cuDNN {stack.cudnn}")
            + f", Python {stack.python}, {_frameworks_in_words(variant)}"
        ),
        "org.opencontainers.image.version": __version__,
        "org.opencontainers.image.licenses": "MIT AND LicenseRef-NVIDIA-EULA AND LicenseRef-bundled-packages",
        "dlstrata.stack": stack.name,
        "dlstrata.backends": ",".join(sorted(variant.backends)),
        "dlstrata.extras": ",".join(sorted(variant.extras)),
        "dlstrata.lock": hashlib.sha256(lock.dumps().encode()).hexdigest(),
    }
    if not variant.cpu_only:
        labels |= {"com.nvidia.cuda.version": stack.cuda, "com.nvidia.cudnn.version": stack.cudnn}
    installer = next((package for package in lock.packages if package.use == "tool"), None)
    if installer is None:
        raise BadInput(
            f"The lock {variant.file.lock_path} is incomplete. Run: invoke lock {variant.file.option}"
        )
    return Plan(
        packages,
        texts,
        installer,
        arguments,
        labels,
        {stage: p.file for stage, p in sources.items()},
        frozenset(stage for stage, p in sources.items() if lent.intersection(p.built_with)),
    )


def _with_own_cuda(variant: Variant, lock: Lock) -> tuple[Stack, str]:
    """Return the stack with the CUDA that the image really has, and the least that a driver needs."""
    stack = variant.file.stack
    wheel = support.own_wheel(lock, variant.backends[0]) if len(variant.backends) == 1 else None
    if wheel is None:
        return stack, stack.cuda
    own = {"cuda": wheel.cuda, "cudnn": wheel.cudnn, "driver": wheel.driver}
    return stack.model_copy(update={} if "cuda" in variant.layers else own), wheel.driver_cuda


def _warms_gpu(variant: Variant, assigned: dict[str, list[Package]]) -> bool:
    """That needs the stack's own CUDA, and is of no use where Theano has moved to another NumPy."""
    return (
        {"theano", "cuda"} <= set(variant.layers)
        and "gpu-cache" in variant.file.stack.layers["theano"].steps
        and not _other_numpy([package for members in assigned.values() for package in members])
    )


def _for_warming_gpu(stack: Stack) -> dict[str, object]:
    return {
        "backends": ["theano"],
        "extras": [],
        "modes": [asdict(MODES[name]) for name in ("theano-gpu", "theano-gpu-dnn")],
        "cuda": stack.cuda,
        "cudnn": stack.cudnn,
        "support": {"theano": {"6.0": "native"}},  # The card that idle_driver.c reports.
    }


def _without_gpu_steps(stack: Stack) -> Stack:
    """Drop the steps that repair TensorFlow's GPU build."""
    if "tensorflow" not in stack.layers:
        return stack
    plain = stack.layers["tensorflow"].model_copy(update={"forward": {}, "steps": []})
    return stack.model_copy(update={"layers": stack.layers | {"tensorflow": plain}})


def _compiles(stack: Stack, assigned: dict[str, list[Package]]) -> bool:
    layers = [stack.layers.get(name, Layer()) for name in assigned]
    return (
        "compiler" in assigned
        or any(layer.forward for layer in layers)
        or any(package.is_source for package in assigned.get("packages", []))
    )


def _source_stage(package: Package) -> str:
    """Name the stage by the file's hash, so that other projects share it and no user's text is in it."""
    return f"source-{package.sha256[:16]}"


def _listed_by_hand(stack: Stack, packages: list[Package]) -> list[str]:
    """Return the packages whose dependencies the build must check, since no resolver chose them."""
    asked = {without_device(name) for name in stack.layers.get("packages", Layer()).pypi}
    if not stack.python.startswith("2.") or "tensorflow" in asked or any(p.use == "moved" for p in packages):
        return []
    return [p.name for p in packages if p.source == "pypi" and p.layers != ["packages"]]


def _layer_plan(name: str, stack: Stack, members: list[Package], needs_driver: bool) -> dict[str, object]:
    layer = stack.layers.get(name, Layer())
    steps = layer.model_dump(include={"remove", "strip", "links", "forward", "steps"})
    locked = {package.name: package.version for package in members}
    edits = dict(layer.edits)
    # A moved package needs the same repairs as the one that it hides.
    moved = tuple(f"{p.name}/" for p in members if p.use == "moved")
    for other in stack.layers.values():
        edits |= {title: edit for title, edit in other.edits.items() if edit.file.startswith(moved)}
    built = {p.file: _source_stage(p) for p in members if name == "packages" and p.is_source}
    plan = {
        **steps,
        "needs_driver": needs_driver,
        "edits": {
            title: edit.model_dump(exclude={"versions"})
            for title, edit in edits.items()
            if edit.applies_to(locked)
        },
        "pip": [p.file for p in members if p.source not in ("conda", "deb") and p.use == "install"],
        "private": [p.file for p in members if p.use in ("private", "moved")],
        **({"built": built} if built else {}),
        "unpack": {
            p.file: (layer.unpack_conda if p.source == "conda" else layer.unpack)[p.name].files
            for p in members
            if p.use == "unpack"
        },
    }
    if revisions := {p.file: origin for p in members if (origin := _public_origin(p, layer))}:
        plan["revisions"] = revisions
    if asked := [package for package in members if package.asked]:
        plan["from_conda"] = {
            f"conda-{one.prefix}": [p.name for p in asked if p.prefix == one.prefix] for one in asked
        }
    if parts := layer.extras.get("nltk-data"):
        plan["nltk_data"] = parts
    if "locales" in layer.apt:
        plan["locales"] = sorted(set(filter(None, map(system.locale, ["en_US.UTF-8", *layer.locales]))))
    # Only a layer that depends on the CUDA version is told it, so that stacks can share the others.
    if name == "cuda" or layer.steps or "{cuda}" in json.dumps(plan):
        plan["cuda"] = stack.cuda
    return plan


def _public_origin(package: Package, layer: Layer) -> dict[str, object] | None:
    """Return pip's record of a package from git. An image may be published, so it names no local clone."""
    url = without_login(layer.git.get(package.name, "")).rpartition("@")[0]
    if package.source != "git" or not url.startswith("https://"):
        return None
    return {"url": url, "vcs_info": {"vcs": "git", "commit_id": package.version}}


def _manifest(variant: Variant, stack: Stack, lock: Lock, packages: list[Package]) -> dict[str, object]:
    layers = {name: variant.file.stack.layers[name] for name in variant.layers}
    verdicts = support.support(stack, lock)
    return {
        "stack": stack.name,
        "cuda": stack.cuda,
        "cudnn": stack.cudnn,
        "python": stack.python,
        "driver": stack.driver,
        "on_base": variant.base is not None,
        "has_cuda": not variant.cpu_only,
        "own_cuda": {
            name: {"cuda": wheel.cuda, "driver_cuda": wheel.driver_cuda, "driver": wheel.driver}
            for name in variant.backends
            if (wheel := support.own_wheel(lock, name))
        },
        "bridge": {"unbridged": catalog.unbridged(stack).option} if "bridge" in layers else None,
        "backends": list(variant.backends),
        "keras_backends": _on_keras(variant),
        "checks": {name: _checks(FRAMEWORKS[name]) for name in variant.backends},
        "extras": list(variant.extras),
        "modes": [asdict(mode) for mode in MODES.values()],
        "versions": {backend: versions(packages, backend) for backend in variant.backends},
        "architectures": [card for card in support.nvrtc_targets(stack, lock) if card in support.FAMILIES],
        "support": {backend: verdicts[backend] for backend in variant.backends},
        "cpu_only": [name for name in variant.backends if support.lacks_gpu_code(stack, lock, name)],
        "other_numpy": _other_numpy(packages),
        "alternatives": _alternatives(stack, variant.backends),
        "library_dirs": [folder for layer in layers.values() for folder in layer.library_dirs],
        "loads": {name: layer.loads for name, layer in layers.items() if layer.loads},
        "unresolved": {k: why for layer in layers.values() for k, why in layer.unresolved.items()},
    }


def _on_keras(variant: Variant) -> list[str]:
    return [name for name in variant.backends if name in KERAS_BACKENDS]


def _frameworks_in_words(variant: Variant) -> str:
    on_keras = _on_keras(variant)
    others = [name for name in variant.backends if name not in on_keras]
    return ", ".join([*others, f"Keras on {', '.join(on_keras)}"] if on_keras else others)


def _checks(framework: Framework) -> dict[str, object]:
    of_keras = keras.CHECKS if framework.keras else ()
    return asdict(framework.checks) | {"in_every_mode": [*framework.checks.in_every_mode, *of_keras]}


def _other_numpy(packages: list[Package]) -> str | None:
    """Return NumPy's series if it has moved to another one than the stack's."""
    found = {p.use: ".".join(p.version.split(".")[:2]) for p in packages if p.name == "numpy"}
    return found.get("moved") if len(set(found.values())) > 1 else None


def _alternatives(stack: Stack, backends: tuple[str, ...]) -> dict[str, dict[str, str]]:
    """For each backend and compute capability, return the option that picks the oldest stack to serve it.

    A stack that runs the same code is preferred.
    """
    served = []
    for file in catalog.shipped():
        with suppress(BadInput):  # Another stack's stale lock must not stop this build.
            if not file.stack.needs_base:
                served.append((file, support.support(file.stack, file.lock())))
    found: dict[str, dict[str, str]] = {backend: {} for backend in backends}
    for backend, options in found.items():
        for file, verdicts in sorted(
            served, key=lambda one: catalog.difference(stack, one[0].stack, backend)
        ):
            for card, verdict in verdicts.get(backend, {}).items():
                if verdict != "unsafe":
                    options.setdefault(card, file.short_option)
    return found


def _dumps(value: object) -> str:
    return json.dumps(value, indent=1, sort_keys=True) + "\n"
