"""The tags and labels by which dlstrata knows its own images."""

from dlstrata.engine import Engine, Image

INPUTS_LABEL = "dlstrata.inputs"
TAG_LABEL = "dlstrata.tag"
LAYERS_LABEL = "dlstrata.layers"
DRAFT = "dlstrata-draft"
KEPT = "dlstrata-layers"  # The repository of the images that hold a stack's layers between builds.
PROJECT = "dlstrata:project-"  # How the tag of an image starts that holds a project's packages.
SET_UP = "dlstrata:setup-"  # That of one which holds what `run --setup` did.
STANDS_ALONE = "dlstrata:run-"  # And that of one which holds a project's settings.


def is_ours(engine: Engine, image: Image, inputs: str | None = None) -> bool:
    """Tell whether dlstrata built this image.

    An image built FROM ours inherits its labels, but its history does not end with our last instruction.
    """
    mark = inputs or image.labels.get(INPUTS_LABEL)
    return bool(mark) and f"LABEL {INPUTS_LABEL}={mark}" in engine.last_instruction(image)
