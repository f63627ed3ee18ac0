"""Finds dlstrata's records in the engine's build cache, which has no labels to tell them by."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dlstrata import scratch
from dlstrata.build import context
from dlstrata.build.marks import KEPT
from dlstrata.engine import Engine, snap

Record = Mapping[str, Any]

_MARK = "/dlstrata-build/"  # Every RUN and COPY of the Dockerfile names this folder.
_LAST_RUN = "layers.runtime.build"
_UNNAMED = "fileop target"  # Engine 20.10 describes a COPY by this word alone.
_OF_AN_IMAGE = "from local"  # It stands for a layer of the image that a stage began from, and holds on to it.
_KNOWN = "dlstrata"
_PROBE = f"FROM scratch\nCOPY . {_MARK}\n"


def with_known(records: Sequence[Record], known: Collection[str]) -> list[Record]:
    """Mark those that were seen to be ours. An unnamed layer may outlast the step by which it was found."""
    return [{**record, _KNOWN: record["ID"] in known} for record in records]


def steps(records: Sequence[Record]) -> list[str]:
    """Return the ids of our build steps: those that name our folder, and the unnamed ones linked to them."""
    text = {r["ID"]: r.get("Description", "") for r in records}
    parent = {r["ID"]: (r.get("Parents") or [r.get("Parent")])[0] for r in records}
    unnamed = {r["ID"] for r in records if _is_unnamed(r)}
    of_images = {id_ for id_, description in text.items() if description.strip() == _OF_AN_IMAGE}
    ours = {id_ for id_, description in text.items() if _MARK in description or f"/{KEPT}:" in description}
    # Our image ends with a COPY beside the last RUN, and a WORKDIR. Later steps belong to the user's images.
    below_end = {parent[id_] for id_ in ours if _LAST_RUN in text[id_]}
    tops = {id_ for id_ in text if parent.get(parent[id_]) in below_end - {None}}
    while True:
        more = {parent[id_] for id_ in ours} & (unnamed | of_images)
        # Anybody may build on an image, so its layers tell nothing about the steps on them.
        open_ended = ours - of_images - tops
        more |= {id_ for id_ in unnamed if parent[id_] in open_ended}
        if more <= ours:
            return sorted(ours | {r["ID"] for r in records if r.get(_KNOWN)})
        ours |= more


def markers(records: Sequence[Record]) -> set[str]:
    """Return the small steps that must outlast an image, since its unnamed layers are found by them."""
    shared = {record["ID"] for record in records if record.get("Shared")}
    return {r["ID"] for r in records if _LAST_RUN in r.get("Description", "") and r["Parents"][0] in shared}


def with_linked(records: Sequence[Record], chosen: Collection[str]) -> list[str]:
    """Add our steps that stand on the chosen ones, and the unnamed ones under them that no image needs.

    The former would keep the chosen ones alive, and the latter could not be found later.
    """
    ours = set(steps(records))
    loose = [record for record in records if record["ID"] in ours and not record.get("Shared")]
    found = with_descendants(loose, chosen)
    unnamed = {r["ID"] for r in loose if _is_unnamed(r) or r.get("Description", "").strip() == _OF_AN_IMAGE}
    while more := {r["Parents"][0] for r in loose if r["ID"] in found} & unnamed - found:
        found |= more
    return sorted(found)


def with_descendants(records: Sequence[Record], chosen: Collection[str]) -> set[str]:
    found = set(chosen)
    while more := {record["ID"] for record in records if record["Parents"][0] in found} - found:
        found |= more
    return found


def _is_unnamed(record: Record) -> bool:
    description = record.get("Description", "")
    return bool(description == _UNNAMED or "] WORKDIR /" in description)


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
