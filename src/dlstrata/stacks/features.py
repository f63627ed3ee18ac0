"""The layers of an image, bottom first, and which choice of backends and extras brings in each."""

from collections.abc import Collection

BACKENDS = ("theano", "tensorflow", "cntk")
EXTRAS = ("opencl", "pymc3", "notebook")
THEANO_EXTRAS = ("opencl", "pymc3")

# A layer is in the image when any of its features is chosen, or always where it lists none.
LAYERS: dict[str, tuple[str, ...]] = {
    "python": (),
    "controller": (),
    "cuda": (),
    "keras": (),
    "compiler": ("theano",),
    "theano": ("theano",),
    "compat": ("tensorflow", "cntk"),
    "tensorflow": ("tensorflow",),
    "cntk": ("cntk",),
    "opencl": ("opencl",),
    "pymc3": ("pymc3",),
    "notebook": ("notebook",),
    "jupyter": ("notebook",),
    "packages": (),
    "runtime": (),
}

# These carry a Python of their own, so each is solved alone and installed in its own prefix.
SEPARATE = ("controller", "jupyter")


def chosen_layers(features: Collection[str]) -> list[str]:
    return [name for name, wanted in LAYERS.items() if not wanted or any(f in features for f in wanted)]
