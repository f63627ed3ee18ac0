"""Solves a stack's pinned layers: conda first, and then PyPI."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from dlstrata import paths
from dlstrata.downloads.store import Store
from dlstrata.errors import BadInput
from dlstrata.graphs import needed_by
from dlstrata.locking import conda, local_sources, pypi
from dlstrata.locking.gpu_code import measure
from dlstrata.progress import Progress
from dlstrata.stacks import catalog, loader
from dlstrata.stacks.features import SEPARATE
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Package, assign
from dlstrata.stacks.schema import Layer, Stack

_INSTALLER = "micromamba 2.*"


def solve(file: StackFile, progress: Progress) -> list[Package]:
    stack = file.stack
    # A user's stack keeps the versions that its parent was tested with, and so shares its layers.
    inherited = [] if file.shipped else _packages(loader.lock_path_of(path) for path in file.ancestors)
    packages = _shared_cuda(file)
    if packages:
        stack = stack.model_copy(update={"layers": {n: v for n, v in stack.layers.items() if n != "cuda"}})
    packages += _main_prefix(stack, inherited, progress) + _uninstalled(stack)
    for name in SEPARATE:
        if name in stack.layers:
            kept = [p for p in inherited if p.layers == [name]]
            solved, _ = conda.solve(stack, _specs(stack.layers[name].conda), kept, paths.cache())
            packages += [p.model_copy(update={"layers": [name]}) for p in solved]
    tools, _ = conda.solve(stack, [_INSTALLER], [p for p in inherited if p.use == "tool"], paths.cache())
    packages += [p.model_copy(update={"use": "tool"}) for p in tools if p.name == "micromamba"]

    earlier = _packages([file.lock_path, *(other.lock_path for other in catalog.shipped())])
    return measure(packages, {p.sha256: p.gpu for p in earlier if p.gpu is not None}, progress)


def _shared_cuda(file: StackFile) -> list[Package]:
    """Return the CUDA layer of the stack that `shared_with` names, unless this one asks for other packages.

    The layer has a prefix of its own, so it need not be solved together with this stack's Python.
    """
    layer = file.stack.layers.get("cuda")
    if layer is None or layer.shared_with is None:
        return []
    shipped = {other.stack.name: other for other in catalog.shipped()}
    sibling = shipped.get(layer.shared_with.lower())
    if sibling is None:
        raise BadInput(f"In {file.path}, shared_with must name one of: {', '.join(shipped)}.")
    if layer.requests() != sibling.stack.layers.get("cuda", Layer()).requests():
        return []
    packages = assign(sibling.lock(), ["python", "cuda"])["cuda"]
    return [p.model_copy(update={"layers": ["cuda"]}) for p in packages]


def _packages(locks: Iterable[Path]) -> list[Package]:
    found = []
    for path in locks:
        with suppress(BadInput):  # Without this lock, the solve only takes longer.
            found += loader.read_lock(path, "").packages
    return found


def _specs(table: Mapping[str, str]) -> list[str]:
    # A bare "1.16" means that series, as on conda's command line.
    return [f"{n} {v}.*" if v.replace(".", "").isdigit() else f"{n} {v}" for n, v in table.items()]


def _main_prefix(stack: Stack, inherited: list[Package], progress: Progress) -> list[Package]:
    """Solve conda's packages, and then PyPI's, which may not change what conda chose."""
    layers = stack.pinned_layers
    asked = {name: dict(layer.conda) for name, layer in layers.items()}
    asked["python"].setdefault("python", stack.python)
    inherited = [p for p in inherited if p.in_main_prefix]
    from_conda, conda_needs = conda.solve(
        stack,
        [spec for table in asked.values() for spec in _specs(table)],
        {p.name: p for p in inherited if p.source == "conda"}.values(),
        paths.cache(),
    )
    provided = {p.pypi_name: p for p in from_conda if "python" in conda_needs[p.name]}
    store = Store(paths.cache(), progress)
    local = {
        path: local_sources.wheel(stack, Path(path), store)
        for layer in layers.values()
        for path in layer.wheels
    }
    python = next(p.version for p in from_conda if p.name == "python")
    from_pypi, pypi_needs = _from_pypi(stack, python, provided, local, inherited)

    # Both sources share one graph, since conda's NumPy meets a wheel's need for it.
    def node(name: str) -> str:
        return provided[name].name if name in provided else f"pypi:{name}"

    needs = conda_needs | {
        node(n): set(map(node, deps)) for n, deps in pypi_needs.items() if n not in provided
    }
    # Keras up to 2.0.5 requires Theano, which would drag that backend into every image.
    needs.get(node("keras"), set()).discard(node("theano"))
    roots = {
        name: [*asked[name], *map(node, layer.pypi), *(node(local[path].name) for path in layer.wheels)]
        for name, layer in layers.items()
    }
    owners = needed_by(roots, needs)
    nodes = {p.name: p for p in from_conda} | {node(p.name): p for p in from_pypi}
    return [
        p.model_copy(
            update={
                "layers": owners[name],
                "needs": sorted(nodes[n].name for n in needs.get(name, ()) if n in nodes),
            }
        )
        for name, p in nodes.items()
        if name in owners
    ]


def _from_pypi(
    stack: Stack,
    python: str,
    provided: Mapping[str, Package],
    local: Mapping[str, Package],
    inherited: list[Package],
) -> tuple[list[Package], dict[str, set[str]]]:
    asked = [item for layer in stack.pinned_layers.values() for item in layer.pypi.items()]
    needs: dict[str, set[str]] = {}
    if stack.python.startswith("2."):
        # uv cannot resolve for Python 2. Such stacks list every package, and the build runs `pip check`.
        specifiers = dict(asked)
    else:
        versions, needs = pypi.resolve(
            stack,
            python,
            [name + spec for name, spec in asked]
            + [f"{p.name} @ {Path(at).as_uri()}" for at, p in local.items()],
            {name: package.version for name, package in provided.items()},
            {p.name: p.version for p in inherited if p.source == "pypi"},
        )
        specifiers = {name: f"=={version}" for name, version in versions.items()}
    missing = sorted(specifiers.keys() - provided.keys() - {package.name for package in local.values()})
    with ThreadPoolExecutor(6) as pool:
        picked = list(pool.map(lambda name: pypi.pick(stack, name, specifiers[name]), missing))
    return picked + list(local.values()), needs


def _uninstalled(stack: Stack) -> list[Package]:
    """Pick the private and the unpacked packages. They stay out of site-packages, and bring no others."""
    found = []
    for name, layer in stack.layers.items():
        for project, specifier in layer.private.items():
            found.append(
                pypi.pick(stack, project, specifier).model_copy(update={"use": "private", "layers": [name]})
            )
        unpacked = [pypi.pick(stack, n, u.version, any_python=True) for n, u in layer.unpack.items()]
        specs = _specs({n: u.version for n, u in layer.unpack_conda.items()})
        unpacked += [conda.pick(stack, spec, paths.cache()) for spec in specs]
        found += [package.model_copy(update={"use": "unpack", "layers": [name]}) for package in unpacked]
    return found
