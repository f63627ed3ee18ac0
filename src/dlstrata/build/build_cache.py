"""Finds dlstrata's records in the engine's build cache, which has no labels to tell them by."""

from collections.abc import Mapping, Sequence
from typing import Any

from dlstrata import scratch
from dlstrata.build import context
from dlstrata.build.marks import KEPT
from dlstrata.engine import Engine, snap

Record = Mapping[str, Any]

_MARK = "/dlstrata-build/"  # Every RUN and COPY of the Dockerfile names this folder.
_LAST_RUN = "layers.runtime.build"
_UNNAMED = "fileop target"  # Engine 20.10 describes a COPY by this word alone.
_PROBE = f"FROM scratch\nCOPY . {_MARK}\n"


def steps(records: Sequence[Record]) -> list[str]:
    """Return the ids of our build steps: those that name our folder, and the unnamed ones linked to them."""
    text = {r["ID"]: r.get("Description", "") for r in records}
    parent = {r["ID"]: (r.get("Parents") or [r.get("Parent")])[0] for r in records}
    unnamed = {
        id_ for id_, description in text.items() if description == _UNNAMED or "] WORKDIR /" in description
    }
    ours = {id_ for id_, description in text.items() if _MARK in description or f"/{KEPT}:" in description}
    # Our image ends with a COPY beside the last RUN, and a WORKDIR. Later steps belong to the user's images.
    below_end = {parent[id_] for id_ in ours if _LAST_RUN in text[id_]}
    tops = {id_ for id_ in text if parent.get(parent[id_]) in below_end - {None}}
    while True:
        more = {parent[id_] for id_ in ours} & unnamed
        more |= {id_ for id_ in unnamed if parent[id_] in ours and parent[id_] not in tops}
        if more <= ours:
            return sorted(ours)
        ours |= more


def prune_contexts(engine: Engine) -> None:
    """Remove the engine's copies of our build context.

    They are found by starting a build from a folder of the same name, which reuses one.
    """
    with scratch.folder(snap.client_scratch()) as parent:
        folder = parent / context.NAME
        folder.mkdir()
        (folder / "Dockerfile").write_text(_PROBE)
        while True:
            before = {record["ID"]: record.get("UsageCount") for record in engine.build_cache()}
            engine.build(folder, [f"--output=type=local,dest={parent}/out"], lambda line: None, load=False)
            touched = [
                record["ID"]
                for record in engine.build_cache()
                if before.get(record["ID"]) != record.get("UsageCount")
                and (record["Type"] == "source.local" or record["ID"] not in before)
            ]
            if touched:
                engine.prune_build_cache(touched)
            # Parallel builds leave a copy each.
            if not before.keys() & set(touched) - {record["ID"] for record in engine.build_cache()}:
                return
