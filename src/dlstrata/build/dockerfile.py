"""Completes images/Dockerfile with the stages of the chosen extras, which are all built alike."""

from collections.abc import Iterable

from dlstrata.stacks.features import EXTRA_LAYERS, SEPARATE

_STAGES_GO_HERE = "# <the stages of the extras>\n"
_COPIES_GO_HERE = "# <the layers of the extras>\n"
_STAGE = """FROM python AS {layer}
RUN --mount=type=bind,source=files/{layer},target=/dlstrata-build/files/{layer} \\
    python3 -m layers.common.build /dlstrata-build/files/{layer}{prefix}
"""


def with_extras(dockerfile: str, layers: Iterable[str]) -> str:
    extras = [layer for layer in layers if layer in EXTRA_LAYERS]
    stages = [
        _STAGE.format(layer=layer, prefix=f" /opt/dlstrata/{layer}" if layer in SEPARATE else "")
        for layer in extras
    ]
    copies = [f"COPY --from={layer} /dlstrata-build/out/ /\n" for layer in extras]
    return dockerfile.replace(_STAGES_GO_HERE, "\n".join(stages)).replace(_COPIES_GO_HERE, "".join(copies))
