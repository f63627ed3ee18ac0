"""What the user asks of a model's export, and the errors that have fields in its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dlstrata.errors import BadInput, Failed
from dlstrata.escaping import one_line
from dlstrata.export.model_files import ModelFiles
from dlstrata.planning.request import Request

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Asked:
    name: str
    model: ModelFiles
    output: Path
    format: str
    request: Request  # Its project counts only if `has_project` is set.
    has_project: bool = False
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    sample: Path | None = None
    backend: str | None = None
    opset: int | None = None

    def code_file(self) -> str | None:
        """Return the path in the project of the file that builds the model."""
        if self.model.code is None:
            return None
        path, top = self.model.code.path.resolve(), self.request.project.resolve()
        if not path.is_relative_to(top):
            raise BadInput(
                f"{self.model.code.path} is not in {top}. As --project, name a folder that holds it."
            )
        return path.relative_to(top).as_posix()


class Differs(Failed):
    def __init__(self, asked: Asked, layer: str, error: float, in_gradient: bool = False) -> None:
        how = (
            f"by a relative {error:.1e}, over {TOLERANCE:.0e}" if error < 1e29 else "in its shape or its NaNs"
        )
        which = "The last layer whose gradient differs" if in_gradient else "The first layer that differs"
        cure = "" if asked.sample else "Try real inputs with --sample. "
        message = (
            f"{asked.name}: The export would differ from the original, so nothing was written. "
            f"{which} is {layer}, {how}. {cure}--outputs can end the model before it."
        )
        super().__init__(one_line(message))
        self.layer, self.error = layer, error


class NeedsCode(BadInput):
    """The file holds weights alone. `fitting` has each value of --model that takes them."""

    def __init__(self, message: str, fitting: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.fitting = list(fitting)
