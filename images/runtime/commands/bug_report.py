"""The report that a user attaches to a bug report. It is kept whole as it grows, and holds no secret."""

import json
import os
import platform
import re
import sys
from typing import Any, Dict, List, Mapping, Optional

from .. import paths
from ..devices import cards, driver
from ..errors import USAGE, Refusal, say
from .output import Row

# With --stream, a line of stderr that starts so holds the fields to replace, and the results to add.
STREAM_MARK = "dlstrata report: "
# No other variable is copied, since any might hold a secret.
_SETTINGS = (
    "CUDA_VISIBLE_DEVICES",
    "DLSTRATA_ALLOW_UNSAFE_GPU",
    "DLSTRATA_BRIDGE",
    "NVIDIA_TF32_OVERRIDE",
    "TF_ENABLE_ONEDNN_OPTS",
    "TF_XLA_FLAGS",
    "THEANO_FLAGS",
    "XLA_FLAGS",
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^\s/@]+@")


def facts(manifest: Mapping[str, Any]) -> Dict[str, Any]:
    probe = driver.probe()
    return {
        **{key: manifest[key] for key in ("cuda", "cudnn", "python", "versions")},
        "gpus": [{key: card[key] for key in ("name", "capability")} for card in probe["cards"]],
        "driver": {"version": probe.get("driver"), "cuda": probe.get("cuda")},
        "cpu": cards.cpu_name(),
        "kernel": platform.release(),
        "settings": {name: without_secrets(os.environ[name]) for name in _SETTINGS if name in os.environ},
    }


def without_secrets(text: str) -> str:
    """Remove what an error might quote: logins, the values of secret variables, and the user's home."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= 6:
            text = text.replace(value, "***")
    home = os.environ.get("HOME", "").rstrip("/")
    return _LOGIN.sub("***@", text.replace(home + "/", "~/") if home else text)


class BugReport:
    def __init__(self, path: Optional[str], streams: bool, head: Mapping[str, Any]) -> None:
        self._path, self._streams = path, streams
        self.document: Dict[str, Any] = {}
        self._rows: List[Row] = []
        self.update({"schema": 1, "ok": False, "summary": "The run did not finish.", **head}, [])
        if path and paths.HOME == "/opt/dlstrata" and os.stat(path).st_dev == os.stat("/").st_dev:
            say('The report is inside the container, and is lost with it. To keep it, add: -v "$PWD:/work"')

    def add(self, row: Row) -> Row:
        """Add a row, and return it as the report has it."""
        loaded = sorted({*self.document.get("loaded", ()), *row.pop("loaded", ())})
        if "reason" in row:
            row["reason"] = without_secrets(row["reason"])
        if "left_out" in row:
            row["left_out"] = [without_secrets(text) for text in row["left_out"]]
        self.update({} if loaded == self.document.get("loaded", []) else {"loaded": loaded}, [row])
        return row

    def update(self, fields: Mapping[str, Any], rows: List[Row]) -> None:
        self._rows += rows
        self.document.pop("results", None)
        self.document.update(fields, results=self._rows)
        if self._streams:
            print(STREAM_MARK + json.dumps(dict(fields, results=rows)), file=sys.stderr, flush=True)
        if self._path is not None:
            self._write(self._path)

    def _write(self, path: str) -> None:
        """Replace the file in one step, so that a kill leaves the last whole report."""
        is_plain = (bool(path) and not os.path.lexists(path)) or (
            os.path.isfile(path) and not os.path.islink(path)
        )
        cause = "it is not a plain file"
        try:
            if is_plain:
                with open(path + ".part", "w") as stream:
                    json.dump(self.document, stream, indent=1)
                os.replace(stream.name, path)
                return
        except OSError as error:
            cause = error.strerror or str(error)
        cure = "Name a file in a folder that you can write to with --report, or use --json."
        raise Refusal(USAGE, "Cannot write the report {}: {}. {}".format(path, cause, cure))
