"""One image of a stack: its backends, its extras and its base image."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dlstrata.errors import BadInput
from dlstrata.frameworks import BACKENDS
from dlstrata.stacks import catalog
from dlstrata.stacks.features import EXTRA_TABLE, EXTRAS, chosen_layers
from dlstrata.stacks.loader import StackFile

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_LONGEST_NAME = 255
_FOR_THE_GPU = ("cuda", "compat")
_REFERENCE = rf"(?:[\w.-]+(?::\d+)?/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?"


def reference(text: str, option: str) -> str:
    if len(text) > 2 * _LONGEST_NAME or not re.fullmatch(_REFERENCE, text, re.ASCII) or text.startswith("-"):
        raise BadInput(
            f"{option} {text!r} is not an image reference. Use NAME[:TAG], with a lower-case name."
        )
    if "/" in text:
        _check_host(text.partition("/")[0], option)
    return text


def repository(text: str | None) -> str:
    """Check a repository's name. It must have a host, or else Docker would push to Docker Hub."""
    host = r"(?:localhost|[\w-]+(?:\.[\w-]+)+|[\w-]+(?=:))(?::\d+)?"
    if not re.fullmatch(rf"{host}(?:/{_PART})+", text or "", re.ASCII):
        raise BadInput("Give --repository HOST/NAME, in lower case, with no scheme, login or tag.")
    name = str(text)
    if len(name) > _LONGEST_NAME:
        raise BadInput(f"--repository has over {_LONGEST_NAME} characters. Choose a shorter name.")
    _check_host(name.partition("/")[0], "--repository")
    return name


def _check_host(address: str, option: str) -> None:
    """Refuse a registry that cannot exist, since it would be tried again and again."""
    host, colon, port = address.partition(":")
    if colon and not 0 < int(port) < 65536:
        raise BadInput(f"{option} has the port {port}. Give one from 1 to 65535.")
    labels = host.split(".")
    if re.fullmatch(r"[\d.]+", host):
        is_possible = len(labels) == 4 and all(label and int(label) < 256 for label in labels)
    else:
        is_possible = all(re.fullmatch(r"(?!-)[a-zA-Z0-9-]{1,63}(?<!-)", label) for label in labels)
    # Docker takes a first part with neither a dot nor a port for a user's name.
    if not is_possible and (colon or labels[1:]):
        raise BadInput(f"{option} has the host {host}, which no machine can have. Correct its spelling.")


@dataclass(frozen=True)
class Variant:
    file: StackFile
    backends: tuple[str, ...]
    extras: tuple[str, ...] = ()
    base: str | None = None
    cpu_only: bool = False  # Whether it has no CUDA, and the frameworks' builds for the CPU.

    @property
    def layers(self) -> list[str]:
        added = self.file.stack.layers.get("packages")
        chosen = chosen_layers([*self.backends, *self.extras], compiler=bool(added and added.compiler))
        left_out = _FOR_THE_GPU if self.cpu_only else ("cuda",) if self.base else ()
        return [name for name in chosen if name in self.file.stack.layers and name not in left_out]

    @property
    def tag(self) -> str:
        subset = self.backends if set(self.backends) != set(self.file.stack.backends) else ()
        parts = [
            self.file.stack.name,
            *sorted(subset),
            *sorted(self.extras),
            *(["base"] if self.base else []),
            *(["cpu"] if self.cpu_only else []),
        ]
        return "dlstrata:" + "-".join(parts)


def choose(
    file: StackFile, backends: str | None, extras: str | None, base: str | None, cpu_only: bool = False
) -> Variant:
    stack = file.stack
    chosen = stack.backends if backends is None else _features(backends, "backend", BACKENDS, file)
    added = [] if extras is None else _features(extras, "extra", EXTRAS, file)
    for extra in EXTRA_TABLE:
        if extra.name in added and extra.backend and extra.backend not in chosen:
            raise BadInput(
                f"The extra {extra.name} runs on {extra.backend}. Add {extra.backend} to --backends."
            )
    if cpu_only:
        if base is not None or stack.bridged:
            raise BadInput(
                "A base and the bridge serve the GPU. Leave out --cpu-only, or choose another stack."
            )
        return Variant(file, tuple(chosen), tuple(added), cpu_only=True)
    if base is not None and base.lower() == "nvidia":
        if stack.upstream is None:
            raise BadInput(f"{stack.name} records no NVIDIA image. Name one: --base REF")
        base = stack.upstream
    if base is None and stack.needs_base:
        raise BadInput(
            f"No package index carries CUDA {stack.cuda}, so {stack.name} needs an image that holds it. "
            f"Add --base REF, naming a copy of {stack.upstream or 'such an image'}."
        )
    return Variant(file, tuple(chosen), tuple(added), None if base is None else reference(base, "--base"))


def _features(text: str, kind: str, known: Sequence[str], file: StackFile) -> list[str]:
    names = text.lower().replace(",", " ").split()
    for name in names or [""]:
        if name not in known:
            raise BadInput(f"There is no {kind} {name!r}. Choose from: {', '.join(known)}.")
        if name not in file.stack.layers:
            others = ", ".join(f.stack.name for f in catalog.shipped() if name in f.stack.layers) or "none"
            raise BadInput(f"{file.stack.name} cannot have {name}. The stacks that can: {others}.")
    return [name for name in known if name in names]
