"""Decides which certificates a registry may show, as Docker does."""

import ssl
import warnings
from pathlib import Path
from typing import Any

import requests
from urllib3.exceptions import InsecureRequestWarning

from dlstrata.downloads import mirrors
from dlstrata.engine import snap
from dlstrata.errors import BadInput

# Those of the engine, of a rootless one, of Docker Desktop and of the snap.
_CA_FOLDERS = ("/etc/docker/certs.d", "~/.config/docker/certs.d", "~/.docker/certs.d", snap.CA_FOLDER)


def adapter(host: str, insecure: bool) -> requests.adapters.HTTPAdapter:
    context = _trust(host)
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        warnings.filterwarnings("ignore", category=InsecureRequestWarning)
    return _Adapter(context)


def _trust(host: str) -> ssl.SSLContext:
    """Trust the usual CAs and also the registry's own, as Docker does. Its token service may use either."""
    context = ssl.create_default_context()
    usual = mirrors.ca_bundle() or requests.utils.DEFAULT_CA_BUNDLE_PATH
    own = (path for folder in _CA_FOLDERS for path in Path(folder, host).expanduser().glob("*.crt"))
    for path in (Path(usual), *sorted(own)):
        try:
            context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
        except OSError:
            raise BadInput(f"{path} is not a readable certificate in PEM form. Replace it.") from None
    return context


class _Adapter(requests.adapters.HTTPAdapter):
    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {"ssl_context": self._context, "cert_reqs": self._context.verify_mode}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Leave the checks to the context."""
