"""`invoke stacks`."""

from invoke.context import Context

from dlstrata.cli.options import task
from dlstrata.cli.output import tables
from dlstrata.cli.output.console import print_json, print_table
from dlstrata.cli.running import running
from dlstrata.stacks import catalog


@task
def stacks(c: Context, json: bool = False) -> None:
    """List the stacks: their versions, the GPUs that they serve, and how far each is verified."""
    with running(c):
        from dlstrata.gpus import matrix

        rows = [matrix.describe(file) for file in catalog.shipped()]
        if json:
            print_json({"schema": 1, "stacks": rows})
        else:
            print_table(tables.stacks(rows))
