"""`invoke bundle`."""

from invoke.context import Context
from rich.filesize import decimal

from dlstrata import files
from dlstrata.cli import selection
from dlstrata.cli.options import task
from dlstrata.cli.output.console import print_json, show
from dlstrata.cli.running import running
from dlstrata.errors import BadInput
from dlstrata.stacks import catalog, variant


@task
def bundle(
    c: Context,
    output: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    backends: str | None = None,
    extras: str | None = None,
    base: str | None = None,
    os: str | None = None,
    offline: bool = False,
    json: bool = False,
) -> None:
    """Save all that an offline build needs in one file, for `build --bundle`."""
    with running(c) as run:
        from dlstrata.build import build as building
        from dlstrata.build import bundle as bundling
        from dlstrata.engine import connect

        (file,) = catalog.select(cuda, cudnn, stack, False)
        if not output:
            raise BadInput("Name the file to write: --output FILE")
        target, image = files.to_write(output, "--output"), variant.choose(file, backends, extras, base)
        bundling.refuse_newer(target)
        with connect() as engine:
            size = bundling.write(
                engine, image, building.Options(os=selection.os_image(os, base), offline=offline), target, run
            )
        if json:
            print_json(
                {"schema": 1, "ok": True, "stack": file.stack.name, "bundle": str(target), "size": size}
            )
        else:
            show(f"{target} holds {image.tag} ({decimal(size, precision=2)})")
