"""Keeps a stack's layers as an image of their own, so that their files are on the disk only once.

A later build starts FROM that image. It then needs neither the stack's large packages nor its builder stages,
and so the engine's copies of both can go.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from dlstrata.build import build_cache, context, dockerfile
from dlstrata.build.marks import KEPT
from dlstrata.build.plan import Plan
from dlstrata.engine import Engine
from dlstrata.stacks.features import ADDED
from dlstrata.stacks.variant import Variant

STAGE = "stack"
_ABOVE = re.compile(rf"(files|layers)/({'|'.join(ADDED)}|runtime|base|source-\w+)/")
_ARGUMENTS_ABOVE = ("PACKAGES_BUILDER", *(f"{name.upper()}_LAYER" for name in ADDED))
_RUN = re.compile(r"layers\.[\w.]+ /dlstrata-build/files/([\w-]+)")


def key(variant: Variant, plan: Plan, parent_id: str) -> str:
    """Hash all that goes into the stack's layers, and nothing that a project adds."""
    arguments = {name: value for name, value in plan.arguments.items() if name not in _ARGUMENTS_ABOVE}
    texts = context.sources() | {path: text.encode() for path, text in plan.texts.items()}
    texts["Dockerfile"] = dockerfile.render(variant, replace(plan, arguments=arguments, sources={})).encode()
    hashes = {path: hashlib.sha256(content).hexdigest() for path, content in texts.items()}
    hashes |= {path: package.sha256 for path, package in plan.packages.items()}
    warms = "theano" in variant.layers  # Only Theano's caches are made with the runtime.
    inputs = {
        path: value
        for path, value in hashes.items()
        if not _ABOVE.match(path) and (warms or not path.startswith("runtime/"))
    }
    described = json.dumps([parent_id, plan.installer.sha256, inputs], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:24]


def tag(key: str) -> str:
    return f"{KEPT}:{key}"


def remainder(plan: Plan) -> Plan:
    """Return what is left to build where the stack's layers exist."""
    builders = _builders(plan)
    packages = {
        path: package
        for path, package in plan.packages.items()
        if _ABOVE.match(path) or path.split("/")[1] in builders
    }
    return replace(plan, packages=packages, arguments={})


def drop_stages(engine: Engine, plan: Plan) -> None:
    """Remove the builder stages whose files the image now holds.

    Most machines need one image, so the first keeps none but those that add packages. From the second on they
    stay, within the budget, since stacks share them. CUDA's always goes: it is the lowest layer, and so all
    images with that CUDA find it in the cache.
    """
    stages = {path.split("/")[1] for path in plan.texts if not _ABOVE.match(path)} - _builders(plan)
    if engine.tags(f"{KEPT}:*")[1:]:
        stages &= {"cuda"}
    if stages and (records := records_of(engine.build_cache(), stages)):
        engine.prune_build_cache(records)


def records_of(records: Sequence[build_cache.Record], stages: set[str]) -> list[str]:
    """Return the ids of the steps that install these stages' packages, and of the steps on top of them."""
    found = {
        record["ID"]
        for record in records
        if (step := _RUN.search(record.get("Description", ""))) and step[1] in stages
    }
    return sorted(build_cache.with_descendants(records, found))


def _builders(plan: Plan) -> set[str]:
    """Return the stages on which a project's packages are installed."""
    if plan.arguments["PACKAGES_BUILDER"] == "python":
        return {"python"}
    return {"python", "compiler", "keras", "numpy"}
