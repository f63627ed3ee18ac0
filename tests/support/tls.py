"""A private CA, and a certificate from it for servers on loopback."""

import os
import shutil
import ssl
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.cli import command


class Certificate:
    def __init__(self, folder, names=()):
        folder.mkdir(exist_ok=True)
        self.ca, self.certificate, self.key = (
            folder / name for name in ("ca.crt", "server.crt", "server.key")
        )
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        ca = ["-subj", f"/CN={folder.name}", "-addext", "keyUsage=keyCertSign"]
        command(*new, *ca, "-keyout", folder / "ca.key", "-out", self.ca).expect(0)
        others = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
        server = ["-subj", "/CN=server", "-addext", f"subjectAltName={others}"]
        server += ["-addext", "basicConstraints=CA:FALSE", "-CA", self.ca, "-CAkey", folder / "ca.key"]
        command(*new, *server, "-keyout", self.key, "-out", self.certificate).expect(0)

    def context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context


@contextmanager
def trusted_by_the_engine(address, certificate):
    if os.geteuid():
        pytest.skip("giving the engine a CA needs root")
    folder = Path("/etc/docker/certs.d", address)
    folder.mkdir(parents=True)
    try:
        shutil.copy(certificate.ca, folder)
        yield
    finally:
        shutil.rmtree(folder)
