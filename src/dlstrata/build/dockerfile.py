"""Fills in images/Dockerfile.j2 for one image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2

from dlstrata import paths
from dlstrata.build import base_image
from dlstrata.build.plan import OWN_STAGES, Plan
from dlstrata.frameworks import FRAMEWORKS
from dlstrata.stacks.features import SEPARATE
from dlstrata.stacks.variant import Variant


@dataclass(frozen=True)
class Standalone:
    """What a Dockerfile has in addition if it is to be built without dlstrata."""

    arguments: Mapping[str, str]
    environment: Mapping[str, str]
    user: str  # The dev container's.
    writable: Mapping[str, Sequence[str]]  # The folders that are opened to that user, by their new mode.


def render(variant: Variant, plan: Plan, standalone: Standalone | None = None) -> str:
    """Every value is dlstrata's own or has passed a strict pattern, so none needs quoting."""
    template: jinja2.Template = jinja2.Template(
        (paths.IMAGES / "Dockerfile.j2").read_text(encoding="utf-8"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    other_layers = [
        {"name": name, "is_framework": name in FRAMEWORKS, "has_own_prefix": name in SEPARATE}
        for name in variant.layers
        if name not in OWN_STAGES
    ]
    parents = {"OS_IMAGE": base_image.OS_TAG, "BUILDER_IMAGE": "${OS_IMAGE}"}
    return template.render(
        arguments={**parents, **plan.arguments, **(standalone.arguments if standalone else {})},
        other_layers=other_layers,
        sources=plan.sources,
        on_pytorch=plan.on_pytorch,
        labels=plan.labels,
        standalone=standalone,
    )
