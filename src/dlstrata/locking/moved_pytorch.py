"""Puts another PyTorch in the stack's own layer. It is too large to lie on top of the one it replaces."""

from packaging.requirements import Requirement

from dlstrata.downloads.store import Store
from dlstrata.ecosystem import compatibility, pytorch
from dlstrata.locking import pypi, resolver
from dlstrata.locking.conflicts import Conflict
from dlstrata.stacks.lockfile import Package, importable
from dlstrata.stacks.schema import Stack
from dlstrata.versions import numeric


def replace(stack: Stack, python: str, packages: list[Package], store: Store) -> list[Package]:
    """Return the packages with the PyTorch that the packages layer asks for."""
    asked, held = stack.layers["packages"].pypi.get("torch"), importable(packages).get("torch")
    if asked is None or "pytorch" not in stack.layers or (held and compatibility.fits(held.version, asked)):
        return packages
    releases = pypi.releases(stack, "torch")
    fitting = [
        version for version in releases if compatibility.fits(version, asked) and pytorch.wheel(version)
    ]
    if not fitting:
        here = ", ".join(pytorch.short(one.version) for one in pytorch.WHEELS if stack.python in one.pythons)
        raise Conflict(
            f"You ask for torch{asked}, but on Python {stack.python} it may only be a release of the index "
            f"in one of these series: {here or 'none'}. Ask for another version, or choose another stack.",
            {"torch"},
        )
    new = pypi.locked("torch", releases[max(fitting, key=numeric)].file)
    kept = [p for p in packages if not (p.layers == ["pytorch"] and _is_of_one_release(p.name))]
    # The layer does not depend on a project's date or its overrides, so that projects share it.
    undated = stack.model_copy(update={"as_of": None})
    pinned = importable(kept)
    added = resolver.resolve(
        undated,
        python,
        [Requirement("torch")],
        pinned,
        {"torch": new},
        store,
        None,
        dict.fromkeys(pinned, ""),
    )
    return kept + [
        package.model_copy(update={"layers": ["pytorch"], "needs": sorted(set(needs))})
        for _, (package, needs) in sorted(added.items())
    ]


def _is_of_one_release(name: str) -> bool:
    return name in ("torch", "triton") or name.startswith("nvidia-")
