"""Writes one of the engine's images as a file for Apptainer. Only a file that passed `verify` is kept."""

import os
import shutil
from pathlib import Path

from dlstrata import files
from dlstrata.apptainer import convert, scratch, sif
from dlstrata.engine import Engine, Image
from dlstrata.errors import BadInput
from dlstrata.export import sif_check
from dlstrata.progress import Progress
from dlstrata.registry import oci_layout
from dlstrata.reports.schema import Report


def check_output(path: Path) -> None:
    """Refuse a place where anything but an earlier image would be lost."""
    files.to_write(str(path), "--output")
    if not os.access(path.parent, os.W_OK | os.X_OK, effective_ids=True):
        raise BadInput(f"Cannot write in {path.parent}. Name another --output.")
    if os.path.lexists(path) and not (path.is_file() and (not path.stat().st_size or sif.is_sif(path))):
        raise BadInput(f"{path} is no Apptainer image, and would be lost. Move it, or name another --output.")


def write(engine: Engine, image: Image, output: Path, has_gpus: bool, progress: Progress) -> Report:
    if {",", ":"} & set(str(scratch.place())):
        raise BadInput(
            f"Apptainer cannot unpack an image in {scratch.place()}, whose path has a comma or a colon. "
            "Set APPTAINER_TMPDIR to another folder."
        )
    with scratch.folder(scratch.place()) as folder, scratch.folder(output.parent) as beside:
        draft = beside / "image.sif"
        # Its layers and their files are there at the same time.
        if shutil.disk_usage(folder).free < 2 * image.size:
            raise convert.no_room(folder)
        progress.note("Converting the image for Apptainer")
        with engine.saved(image.id) as saved, convert.filling(folder):
            oci_layout.write_layout(saved, folder / "layout")
        convert.to_sif(folder / "layout", draft, folder, progress)
        shutil.rmtree(folder / "layout")
        with draft.open("rb") as stream, convert.filling(beside):
            os.fsync(stream.fileno())  # A network's filesystem may tell of a full disk only now.
        progress.note("Verifying it under Apptainer")
        report = sif_check.verify(draft, has_gpus, folder, progress)
        check_output(output)
        if output.exists():
            shutil.copymode(output, draft)
        draft.replace(output)
    return report
