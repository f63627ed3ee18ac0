"""Words the options that bring another PyTorch or torchvision, and explains the lack of nvcc."""

import re

from dlstrata.doctor.explanation import Context, Failure, derived
from dlstrata.doctor.log_errors import Error
from dlstrata.ecosystem import pytorch
from dlstrata.ecosystem.compatibility import series

PACKAGES = ("torch", "torchvision")
_ASKS_FOR_CUDA = re.compile(r"CUDA_HOME environment variable is not set")
_LACKS_CUDA = re.compile(
    r"nvcc'?: (?:command not found|not found|No such file)|No such file or directory: '\S*nvcc'"
    r"|nvcc binary could not be located|fatal error: .?(?:cuda|cuda_runtime|cuda_runtime_api|cublas_v2)\.h"
)


def is_alone(context: Context) -> bool:
    """Tell whether the run had one of the stacks for PyTorch, which hold no Keras."""
    return "torch" in context.versions and "keras" not in context.versions


def imitated(package: str, context: Context) -> str | None:
    """Return the release that the code was taken to be for, if a later PyTorch stood in for it."""
    named = context.project.variables.get("DLSTRATA_PYTORCH_AS") if context.project else None
    release = next((one for one in pytorch.DAYS if pytorch.short(one) == named), None)
    running = context.versions.get("torch")
    if package not in PACKAGES or not (release and running and series(release) < series(running)):
        return None
    return release if package == "torch" else pytorch.torchvisions(release)[-1]


def option(package: str, version: str, context: Context) -> str | None:
    """Return the options that give the code this release, or None if none would change anything."""
    if package == "torchvision":
        if version in pytorch.PURE_TORCHVISION:
            return f"`--packages torchvision=={version}`"
        made_for = (one.version for one in pytorch.WHEELS if series(one.torchvision) == series(version))
        if not (version := next(made_for, "")):
            return None
    taken = imitated("torch", context)
    # The tables of names begin with 1.0, which there stands for the earlier releases too.
    if taken and series(taken) <= series(version) <= max(series(taken), (1, 0)):
        return _without_stand_in(taken, context)
    return f"`--pytorch {pytorch.short(version)}`"


def up_to(version: str, context: Context) -> str | None:
    """Return the options for code that needs this release or an earlier one."""
    taken = imitated("torch", context)
    return option("torch", min(version, taken or version, key=series), context)


def _without_stand_in(taken: str, context: Context) -> str | None:
    """The hooks were on and did not restore what the code needs, so it takes the real release."""
    if wheel := pytorch.wheel(taken):
        return f"`--packages torch=={wheel.version}`"
    has_earlier = series(taken) < (1, 0) < series(context.versions["torch"])
    return "`--stack pytorch-py36 --mode pytorch-cpu`" if has_earlier else None


def needs_nvcc(error: Error, context: Context) -> Failure | None:
    if not (_ASKS_FOR_CUDA.search(error.text) or (is_alone(context) and _LACKS_CUDA.search(error.text))):
        return None
    return derived(
        "cuda-extension",
        "The project compiles a CUDA extension, and no stack for PyTorch has nvcc or CUDA's headers.",
        "Look for the project's option that does without it, or that builds it for the CPU. "
        "Or give `--packages` a wheel that was built for this PyTorch and its CUDA.",
    )
