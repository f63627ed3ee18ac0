"""Serves a container's ports on this machine's loopback.

Each connection goes through `docker exec`. Unlike Docker's own publishing, that reaches a server that listens
only on the container's loopback, and works with no network and with a remote engine.
"""

import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from dlstrata.engine import Engine
from dlstrata.runners.interface import port_refused

_RELAY = ("/opt/dlstrata/bin/python3", "-I", "-S", "/opt/dlstrata/lib/dlstrata_runtime/commands/relay.py")


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64  # A browser opens many connections at once.

    def __init__(self, port: int, command: list[str]) -> None:
        super().__init__(("127.0.0.1", port), socketserver.BaseRequestHandler)
        self._command = command

    def finish_request(self, request: socket.socket | tuple[bytes, socket.socket], _: object) -> None:
        assert isinstance(request, socket.socket)
        stream = request.fileno()
        subprocess.run(
            self._command, stdin=stream, stdout=stream, stderr=subprocess.DEVNULL, start_new_session=True
        )


@contextmanager
def relayed(engine: Engine, container: str, ports: Mapping[int, int]) -> Iterator[None]:
    """Serve during the block. `ports` maps this machine's ports to the container's."""
    with ExitStack() as stack:
        for outside, inside in ports.items():
            command = [*engine.client, "exec", "--interactive", container, *_RELAY, str(inside)]
            try:
                server = stack.enter_context(_Server(outside, command))
            except OSError as error:
                raise port_refused(outside, inside, error) from None
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.shutdown)
        yield
