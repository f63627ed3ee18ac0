"""The program that a run's watchdog starts if the run is killed: after_kill DATA_FOLDER CONTAINER"""

import sys
from pathlib import Path

from dlstrata.engine import connect
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.running import outputs
from dlstrata.running.data_folder import DataFolder

if __name__ == "__main__":
    with connect() as engine:
        outputs.finish(DockerRunner(engine), DataFolder(Path(sys.argv[1])), sys.argv[2])
