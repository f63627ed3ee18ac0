"""Keeps the module paths of earlier releases importable. Nothing in dlstrata itself uses them."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Old module -> where its names are now. An entry is a whole module, or `name=module:attribute`.
ALIASES: dict[str, tuple[str, ...]] = {
    "adapters": (),
    "adapters.archives": ("downloads.archives",),
    "adapters.conda": ("locking.conda",),
    "adapters.devicecode": ("gpus.device_code",),
    "adapters.engine": ("engine",),
    "adapters.engine.buildkit": ("engine.buildkit",),
    "adapters.engine.common": ("engine.connection",),
    "adapters.engine.containers": ("engine.containers",),
    "adapters.engine.images": ("engine.images",),
    "adapters.engine.sessions": ("engine.sessions",),
    "adapters.git": ("downloads.git",),
    "adapters.lazy": ("engine.lazy_import",),
    "adapters.mirrors": (
        "downloads.mirrors",
        "redaction",
        "PASSING_FAULTS=downloads.mirrors:TRANSIENT_STATUSES",
    ),
    "adapters.nvidia": ("gpus.nvidia_smi",),
    "adapters.oci": ("build.oci_layout",),
    "adapters.pypi": ("locking.pypi", "downloads.pypi_index"),
    "adapters.registry": ("publish.registry", "PassingFault=publish.registry:TransientError"),
    "adapters.resolver": ("locking.resolver",),
    "adapters.store": ("downloads.store",),
    "cli.console": ("cli.output.console",),
    "cli.diagnosis": ("cli.output.diagnosis",),
    "cli.plot": ("cli.output.plot",),
    "cli.reporting": ("cli.selection", "cli.image_reports"),
    "cli.tables": ("cli.output.tables",),
    "cli.tasks.checks": ("cli.tasks",),
    "cli.tasks.images": ("cli.tasks",),
    "cli.tasks.options": ("cli.options",),
    "cli.tasks.projects": ("cli.selection", "cli.tasks"),
    "data": (),
    "data.bundle": ("build.bundle_index",),
    "data.catalog": ("stacks.catalog",),
    "data.comparison": ("reports.compare",),
    "data.failures": ("doctor.failures",),
    "data.findings": ("doctor.checks",),
    "data.gpus": ("versions", "gpus.support"),
    "data.host": ("doctor.host", "gpus.cards"),
    "data.layers": ("graphs", "stacks.features"),
    "data.lock": ("stacks.lockfile",),
    "data.model": ("validation",),
    "data.plan": ("build.plan",),
    "data.report": ("reports.schema", "junit=reports.junit:render"),
    "data.requirements": ("downloads.requirements",),
    "data.sbom": ("publish.sbom",),
    "data.stack": ("stacks.schema", "shaped=validation:matching"),
    "data.stackfile": ("stacks.loader", "stacks.inheritance"),
    "data.variant": ("stacks.variant",),
    "data.verdicts": ("gpus.verdicts",),
    "operations": (),
    "operations.build": ("build.build",),
    "operations.buildcache": ("build.build_cache",),
    "operations.bundle": ("build.bundle",),
    "operations.clean": ("build.clean",),
    "operations.context": ("build.context",),
    "operations.detect": (
        "project.request",
        "project.released_api",
        "project.run_plan",
        "folder=project.request:project_folder",
    ),
    "operations.doctor": ("doctor.host",),
    "operations.foundation": ("build.base_image",),
    "operations.inventory": ("publish.inventory",),
    "operations.locking": ("locking.lock",),
    "operations.matrix": ("gpus.matrix",),
    "operations.prepare": ("project.request", "project.released_api"),
    "operations.publish": ("publish.publish",),
    "operations.reports": ("reports.collect",),
    "operations.run": ("project.released_api",),
    "operations.solving": ("locking.pinned_packages",),
    "operations.supplied": ("locking.local_sources",),
    "operations.supply": ("Supply=build.prefetch:Prefetcher", "Replaced=build.prefetch:DamagedFile"),
    "operations.survey": ("survey=locking.gpu_code:measure",),
    "operations.tailor": ("project.released_api",),
    "project.additions": ("project.select_packages",),
    "project.choice": ("project.select_stack",),
    "project.closeness": ("project.version_distance",),
    "project.code": ("project.readers.python",),
    "project.declarations": tuple(
        f"project.readers.{name}" for name in ("requirements", "setup_py", "conda_env", "readme")
    ),
    "project.graph": ("project.import_graph",),
    "project.notebooks": ("project.readers.notebook",),
    "project.survey": ("project.readers.keras_json", "survey=project.scan:scan"),
    "project.theanorc": ("project.readers.theanorc",),
}
_PREFIX = "dlstrata."


class _Importer:
    """Makes an old module, when it is first imported, out of the names that its entry lists."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in ALIASES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for entry in ALIASES[module.__name__.removeprefix(_PREFIX)]:
            old_name, _, location = entry.rpartition("=")
            home, _, attribute = location.partition(":")
            names = vars(import_module(_PREFIX + home))
            public = {name: value for name, value in names.items() if not name.startswith("_")}
            vars(module).update({old_name: names[attribute]} if old_name else public)


def install() -> None:
    # It goes first, since an upgraded checkout keeps the old folders for their __pycache__.
    sys.meta_path.insert(0, _Importer())
