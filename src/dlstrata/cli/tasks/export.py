"""`invoke export`."""

from invoke.context import Context

from dlstrata.cli.options import task
from dlstrata.cli.output.console import print_json, show
from dlstrata.cli.running import running
from dlstrata.errors import BadInput, DlstrataError


@task
def export(
    c: Context,
    model: str | None = None,
    project: str | None = None,
    output: str | None = None,
    weights: str | None = None,
    inputs: str | None = None,
    outputs: str | None = None,
    sample: str | None = None,
    backend: str | None = None,
    mode: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    base: str | None = None,
    extras: str | None = None,
    packages: list[str] | None = None,
    without: str | None = None,
    system: list[str] | None = None,
    setup: list[str] | None = None,
    gpu: list[str] | None = None,
    cpu_only: bool = False,
    json: bool = False,
    as_of: str | None = None,
    channels: str | None = None,
) -> None:
    """Write a model as proven ONNX or as weights, or a project's environment as a plain Dockerfile."""
    arguments = dict(locals())
    with running(c, brief=True) as run:
        from dlstrata.cli import exports, project_options

        if not output or (model, project) == (None, None):
            raise BadInput("Give --model FILE --output OUT.onnx, or --project DIR --output FOLDER.")
        of_a_model = exports.ModelOptions(weights, inputs, outputs, sample, backend)
        if model is None and (of_a_model != exports.ModelOptions() or exports.names_a_model(output)):
            raise BadInput("These options export a model. Name it with --model FILE.")
        if model is not None and (mode or setup or gpu or cpu_only):
            raise BadInput(
                "--mode, --setup, --gpu and --cpu-only are for a project's export. Leave them out."
            )
        folder = "." if project is None else project
        request = project_options.request(folder, project_options.Options.among(arguments))
        try:
            if model is None:
                report, summary = exports.environment(request, output, gpu, cpu_only, run)
            else:
                report, summary = exports.model(model, of_a_model, request, project is not None, output, run)
        except DlstrataError as error:
            if json:
                print_json({"schema": 1, "ok": False, **exports.failure(error)})
            raise
        if json:
            print_json({"schema": 1, "ok": True, "output": output, **report})
        else:
            show(summary)
