"""The backends, extras and modes. Every list of them, on the host and in the image, comes from here."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Backend:
    name: str
    layers: tuple[str, ...]


@dataclass(frozen=True)
class Extra:
    """An optional layer of this name. A stack offers it by having that layer."""

    name: str
    backend: str | None = None  # The backend that it runs on.
    package: str | None = None  # `run` adds the extra when the code imports this,
    commands: tuple[str, ...] = ()  # or when the command is one of these.
    environment: str | None = None  # A layer with a prefix of its own: this one, or a second one.

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.name, self.environment or self.name]))


@dataclass(frozen=True)
class Mode:
    """A backend on one kind of device. The name starts with BACKEND-DEVICE."""

    name: str
    theano_flags: str = ""
    extra: str | None = None  # The extra that it needs.

    @property
    def backend(self) -> str:
        return self.name.partition("-")[0]


BACKEND_TABLE = (
    Backend("theano", layers=("compiler", "theano")),
    Backend("tensorflow", layers=("compat", "tensorflow", "bridge")),
    Backend("cntk", layers=("compat", "cntk")),
)

EXTRA_TABLE = (
    Extra("opencl", backend="theano"),
    Extra("pymc3", backend="theano", package="pymc3"),
    Extra("notebook", commands=("notebook", "jupyter"), environment="jupyter"),
    Extra("nvcc", backend="tensorflow", commands=("nvcc",), environment="nvcc"),
)

MODE_TABLE = (
    Mode("theano-cpu", "floatX=float32,device=cpu"),
    Mode("theano-gpu", "floatX=float32,device=cuda0,dnn.enabled=False,gpuarray.preallocate=0.8"),
    Mode(
        "theano-gpu-dnn",
        "floatX=float32,device=cuda0,dnn.enabled=True,optimizer_including=cudnn,gpuarray.preallocate=0.7,"
        "dnn.conv.algo_bwd_filter=deterministic,dnn.conv.algo_bwd_data=deterministic",
    ),
    Mode("theano-opencl", "floatX=float32,device=opencl0:0,dnn.enabled=False", extra="opencl"),
    Mode("tensorflow-cpu"),
    Mode("tensorflow-gpu"),
    Mode("cntk-cpu"),
    Mode("cntk-gpu"),
)

# The rest is derived from the three tables.

BACKENDS = tuple(backend.name for backend in BACKEND_TABLE)
EXTRAS = tuple(extra.name for extra in EXTRA_TABLE)
MODES = {mode.name: mode for mode in MODE_TABLE}
EXTRA_LAYERS = tuple(layer for extra in EXTRA_TABLE for layer in extra.layers)
EXTRA_PACKAGES = tuple(extra.package for extra in EXTRA_TABLE if extra.package)
# These are far newer than the stack's Python, so each is solved alone and installed in its own prefix.
SEPARATE = ("controller", "bridge", *(extra.environment for extra in EXTRA_TABLE if extra.environment))
ADDED = ("system", "packages")  # These are resolved on top of the others.

_FEATURES: tuple[Backend | Extra, ...] = (*BACKEND_TABLE, *EXTRA_TABLE)
_OPTIONAL = [layer for feature in _FEATURES for layer in feature.layers]
# Each layer, bottom first, with the features that bring it in. One with none is always in the image.
LAYERS: dict[str, tuple[str, ...]] = {
    layer: tuple(feature.name for feature in _FEATURES if layer in feature.layers)
    for layer in ("python", "controller", "cuda", "keras", *_OPTIONAL, *ADDED, "runtime")
}


def chosen_layers(features: Collection[str], compiler: bool = False) -> list[str]:
    return [
        name
        for name, wanted in LAYERS.items()
        if not wanted or any(f in features for f in wanted) or (compiler and name == "compiler")
    ]
