"""`invoke export`."""

from dataclasses import replace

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
    pytorch: str | None = None,
    backends: str | None = None,
    workdir: str = ".",
    network: str | None = None,
    format: str | None = None,
    opset: str | None = None,
) -> None:
    """Write a model as proven ONNX, PyTorch or weights, or an environment as a SIF or a Dockerfile."""
    arguments = dict(locals())
    with running(c, brief=True) as run:
        from dlstrata.cli import exports, project_options, sif_export

        is_sif = model is None and (output or "").lower().endswith(".sif")
        is_a_stacks = is_sif and project is None and (cuda, cudnn, stack) != (None, None, None)
        if not output or ((model, project) == (None, None) and not is_a_stacks):
            raise BadInput(
                "Give --model FILE --output OUT.onnx, --project DIR --output FOLDER, or --output NAME.sif "
                "with --project DIR or --cuda X."
            )
        if backends is not None and not is_a_stacks:
            raise BadInput("--backends is for a stack's NAME.sif. A project's code chooses its own.")
        if not is_sif and (workdir != "." or network is not None):
            raise BadInput("--workdir and --network are for --output NAME.sif. Leave them out.")
        of_a_model = exports.ModelOptions(weights, inputs, outputs, sample, backend, format, opset)
        if model is None and (of_a_model != exports.ModelOptions() or exports.names_a_model(output)):
            raise BadInput("These options export a model. Name it with --model FILE.")
        if model is not None and (mode or setup or gpu or cpu_only):
            raise BadInput(
                "--mode, --setup, --gpu and --cpu-only are for a project's export. Leave them out."
            )
        folder = "." if project is None else project
        request = project_options.request(folder, project_options.Options.among(arguments))
        of_a_project = [
            mode,
            packages,
            without,
            system,
            setup,
            as_of,
            channels,
            pytorch,
            network,
            request.command,
        ]
        if is_a_stacks and (any(of_a_project) or workdir != "."):
            raise BadInput("These options choose a project's image. Name the project with --project DIR.")
        try:
            if is_a_stacks:
                report, summary = sif_export.of_a_stack(request, backends, output, gpu, cpu_only, run)
            elif is_sif:
                request = replace(request, network=network)
                report, summary = sif_export.of_a_project(request, output, gpu, cpu_only, run)
            elif model is None:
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
