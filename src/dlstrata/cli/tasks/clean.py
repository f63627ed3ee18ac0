"""`invoke clean`."""

from dataclasses import asdict

from invoke.context import Context

from dlstrata.cli.options import task
from dlstrata.cli.output.console import print_json, show
from dlstrata.cli.running import running
from dlstrata.errors import BadInput


@task
def clean(
    c: Context, downloads: bool = False, dry_run: bool = False, json: bool = False, results: str | None = None
) -> None:
    """Remove the images, containers and build cache that dlstrata made, and nothing else."""
    with running(c, has_dry_run=True) as progress:
        from dlstrata.build import clean as cleaning
        from dlstrata.engine import connect
        from dlstrata.running import clean_results

        dry_run = dry_run or c.config.run.dry
        if results is not None and downloads:
            raise BadInput("--results removes one project's files and nothing else. Leave out --downloads.")
        with connect() as engine:
            if results is not None:
                done = clean_results.remove(engine, results, dry_run, progress)
            else:
                if not dry_run:
                    clean_results.rescue_all(engine, progress)
                done = cleaning.clean(engine, downloads, dry_run)
        if json:
            print_json({"schema": 1, "dry_run": dry_run, **asdict(done)})
            return
        lines = [f"{'Would remove' if dry_run else 'Removed'} {item}" for item in done.removed]
        show("\n".join(lines + [f"Kept {item}" for item in done.kept]) or "Nothing to remove.")
