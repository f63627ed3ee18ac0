"""each.py SCRIPT...: imports Keras once, runs each script in a fork, and prints what each gave as JSON."""

import json
import os
import runpy
import sys
import tempfile
import traceback

import keras  # noqa: F401


def run(script):
    with tempfile.TemporaryFile() as said:
        if not os.fork():
            for stream in (1, 2):
                os.dup2(said.fileno(), stream)
            try:
                runpy.run_path(script, run_name="__main__")
            except Exception:
                traceback.print_exc()
            sys.stderr.flush()
            sys.stdout.flush()
            os._exit(0)
        status = os.WEXITSTATUS(os.wait()[1])
        said.seek(0)
        return status, said.read().decode().strip()


sys.stderr.flush()
sys.path.insert(0, "")
print(json.dumps({script[: -len(".py")]: run(script) for script in sys.argv[1:]}))
