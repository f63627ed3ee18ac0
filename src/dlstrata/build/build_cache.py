"""Tells dlstrata's records in the engine's build cache from other people's. They carry no labels."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dlstrata.build import context
from dlstrata.engine import Engine

Record = Mapping[str, Any]

_MARK = "/dlstrata-build/"  # every RUN and COPY of the Dockerfile names this folder
_LAST_RUN = "layers.runtime.build"
_UNNAMED = "fileop target"  # all that Engine 20.10 says of a COPY
_PROBE = f"FROM scratch\nCOPY . {_MARK}\n"


def steps(records: Sequence[Record]) -> list[str]:
    """The ids of our steps: those that say so, and the unnamed ones in the same chains."""
    text = {r["ID"]: r.get("Description", "") for r in records}
    parent = {r["ID"]: (r.get("Parents") or [r.get("Parent")])[0] for r in records}
    unnamed = {
        id_ for id_, description in text.items() if description == _UNNAMED or "] WORKDIR /" in description
    }
    ours = {id_ for id_, description in text.items() if _MARK in description}
    # An image ends with a sibling of the last RUN, and a WORKDIR. What lies on that was built FROM it.
    below_end = {parent[id_] for id_ in ours if _LAST_RUN in text[id_]}
    tops = {id_ for id_ in text if parent.get(parent[id_]) in below_end - {None}}
    while True:
        more = {parent[id_] for id_ in ours} & unnamed
        more |= {id_ for id_ in unnamed if parent[id_] in ours and parent[id_] not in tops}
        if more <= ours:
            return sorted(ours)
        ours |= more


def prune_contexts(engine: Engine) -> None:
    """The engine's copies of our context are those that a build with the same folder name takes up."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, context.NAME)
        folder.mkdir()
        (folder / "Dockerfile").write_text(_PROBE)
        while True:
            before = {record["ID"]: record.get("UsageCount") for record in engine.build_cache()}
            engine.build(folder, [f"--output=type=local,dest={scratch}/out"], lambda line: None, load=False)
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
