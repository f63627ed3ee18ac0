"""Takes the place of 1.15's C API under tf.Session and tf.train.Server.

Their Python code stays as it is, so feeds, fetches and errors are handled as they always were. The functions
here have the names by which that code calls them.
"""

import functools

from tensorflow.core.protobuf import config_pb2
from tensorflow.python import pywrap_tensorflow as native
from tensorflow.python.client import session as client
from tensorflow.python.framework import errors
from tensorflow.python.training import server_lib
from tensorflow.python.util.compat import as_bytes, as_str

from .. import MYPY, journal
from . import connections
from .library import LentBuffer, api, c_strings, call
from .sessions import Session, register_kernels, session_options

if MYPY:
    from typing import Any, Dict, Iterable, List, Optional, Sequence, Tuple  # noqa: F401

    Options = Tuple[Optional[bytes], Any]


def install():
    # type: () -> None
    client.tf_session, server_lib.c_api = _SessionApi(), _ServerApi()
    client.BaseSession._extend_graph = _extend_graph
    client.BaseSession.list_devices = functools.wraps(client.BaseSession.list_devices)(_list_devices)


def _extend_graph(session):
    # type: (Any) -> None
    with session.graph._session_run_lock():
        session._session.follow(session.graph)


def _list_devices(session):
    # type: (Any) -> List[Any]
    return [
        client._DeviceAttributes(as_str(d.name), as_str(d.device_type), d.memory_limit, d.incarnation)
        for d in session._session.devices()
    ]


def _tensor_names(outputs):
    # type: (Iterable[Any]) -> List[str]
    return ["%s:%d" % (native.TF_OperationName(output.oper), output.index) for output in outputs]


def _op_names(operations):
    # type: (Iterable[Any]) -> List[str]
    return [native.TF_OperationName(operation) for operation in operations]


def _address(buffer):
    # type: (Any) -> Optional[int]
    """Return where 1.15 keeps a TF_Buffer. It is the same structure in both versions."""
    return None if buffer is None else int(buffer.this)


class _Callable(object):
    def __init__(self, session, options):
        # type: (Session, Any) -> None
        self.feeds, self.fetches, self.targets = list(options.feed), list(options.fetch), list(options.target)
        if options.tensor_connection:
            copies, self.fetches, self.targets = connections.connect(session.graph, options)
            session.extend(copies)
        self.options = LentBuffer(options.run_options.SerializeToString())


class _SessionApi(object):
    TF_NewBuffer = staticmethod(native.TF_NewBuffer)
    TF_NewBufferFromString = staticmethod(native.TF_NewBufferFromString)
    TF_GetBuffer = staticmethod(native.TF_GetBuffer)
    TF_DeleteBuffer = staticmethod(native.TF_DeleteBuffer)

    def TF_NewSessionOptions(self, target, config):
        # type: (Optional[bytes], Any) -> Options
        return target, config

    def TF_DeleteSessionOptions(self, options):
        # type: (Options) -> None
        """Python frees them."""

    def TF_NewSessionRef(self, graph, options):
        # type: (Any, Options) -> Session
        journal.repair("bridge")
        return Session(*options)

    def TF_CloseSession(self, session):
        # type: (Session) -> None
        session.close()

    TF_DeleteSession = TF_CloseSession

    def TF_Reset(self, target, containers, config):
        # type: (Optional[bytes], List[bytes], Any) -> None
        with session_options(target, config) as options:
            call(api.Reset, options, c_strings(containers), len(containers))

    def TF_SessionRun_wrapper(self, session, options, feeds, fetches, targets, metadata):
        # type: (Session, Any, Dict[Any, Any], List[Any], List[Any], Any) -> List[Any]
        names = _tensor_names(feeds), list(feeds.values()), _tensor_names(fetches), _op_names(targets)
        return session.run(*names, options=_address(options), metadata=_address(metadata))

    def TF_SessionPRunSetup_wrapper(self, session, feeds, fetches, targets):
        # type: (Session, List[Any], List[Any], List[Any]) -> str
        return session.start_partial_run(_tensor_names(feeds), _tensor_names(fetches), _op_names(targets))

    def TF_SessionPRun_wrapper(self, session, handle, feeds, fetches):
        # type: (Session, str, Dict[Any, Any], List[Any]) -> List[Any]
        names = _tensor_names(feeds), list(feeds.values()), _tensor_names(fetches)
        return session.run(*names, targets=(), partial=as_bytes(handle))

    def TF_SessionMakeCallable(self, session, options):
        # type: (Session, Any) -> _Callable
        return _Callable(session, config_pb2.CallableOptions.FromString(native.TF_GetBuffer(options)))

    def TF_SessionRunCallable(self, session, made, values, metadata):
        # type: (Session, _Callable, Sequence[Any], Any) -> List[Any]
        if len(values) != len(made.feeds):
            message = "Expected %d feed tensors, but got %d" % (len(made.feeds), len(values))
            raise errors.InvalidArgumentError(None, None, message)
        return session.run(made.feeds, values, made.fetches, made.targets, made.options, _address(metadata))

    def TF_SessionReleaseCallable(self, session, made):
        # type: (Session, _Callable) -> None
        """Python frees it."""


class _ServerApi(object):
    def TF_NewServer(self, definition):
        # type: (bytes) -> Any
        register_kernels()
        return call(api.NewServer, definition, len(definition))

    def TF_ServerStart(self, server):
        # type: (int) -> None
        call(api.ServerStart, server)

    def TF_ServerStop(self, server):
        # type: (int) -> None
        call(api.ServerStop, server)

    def TF_ServerJoin(self, server):
        # type: (int) -> None
        call(api.ServerJoin, server)

    def TF_ServerTarget(self, server):
        # type: (int) -> str
        return str(as_str(api.ServerTarget(server)))
