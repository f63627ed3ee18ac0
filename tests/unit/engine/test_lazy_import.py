import sys

from support.cli import command

SCRIPT = """
import sys, dlstrata.runners.docker.runner
assert "paramiko" not in sys.modules
from docker.transport import sshconn
assert sshconn.paramiko.SSHClient is sys.modules["paramiko"].SSHClient
"""


def test_the_sdk_gets_paramiko_only_when_it_asks():
    command(sys.executable, "-c", SCRIPT).expect(0)
