"""Makes containers through Podman's own API.

Its copy of Docker's API ignores a request for GPUs, takes a comma in a mount's path for the start of an
option, drops a volume's labels, and replaces the user's own choice of network with a bridge.
"""

from collections.abc import Mapping
from typing import Any

from dlstrata.engine.connection import CDI_GPUS
from dlstrata.engine.podman.connection import PodmanConnected, by_name
from dlstrata.engine.storage import Storage

_NETWORK_MODES = ("none", "host", "slirp4netns", "pasta", "container")
_LOG = {"driver": "k8s-file", "size": 4_000_000}


class PodmanContainers(PodmanConnected, Storage):
    def create_container(self, name: str, image: str, command: list[str], **settings: Any) -> None:
        config = self.api.create_container_config(image, command, **settings)
        for mount in config["HostConfig"].get("Mounts") or []:
            if mount["Type"] == "volume":
                self.api.create_volume(mount["Source"], labels=mount["VolumeOptions"]["Labels"])
        answer = self.api._post_json(self._libpod("/containers/create"), specification(name, config))
        self.api._raise_for_status(answer)


def specification(name: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """Translate those of Docker's settings that dlstrata uses."""
    host = config["HostConfig"]
    mounts = host.get("Mounts") or []
    binds = [
        {
            "type": "bind",
            "source": mount["Source"],
            "destination": mount["Target"],
            "options": ["rbind", "ro" if mount["ReadOnly"] else "rw"],
        }
        for mount in mounts
        if mount["Type"] == "bind"
    ]
    in_memory = [{"type": "tmpfs", "source": "tmpfs", "destination": path} for path in host.get("Tmpfs", {})]
    ports = [
        {"host_ip": one["HostIp"], "host_port": int(one["HostPort"]), "container_port": int(port[:-4])}
        for port, bindings in host.get("PortBindings", {}).items()
        for one in bindings
    ]
    return {
        "name": name,
        "image": config["Image"],
        "entrypoint": config["Entrypoint"],
        "command": config["Cmd"],
        "env": by_name(config["Env"]),
        "httpproxy": False,  # A proxy's address may hold a password.
        "unsetenv": [] if config["Tty"] else ["TERM"],
        "work_dir": config["WorkingDir"],
        "create_working_dir": True,
        "user": config["User"],
        "groups": host.get("GroupAdd"),
        "manage_password": False,  # The entry would count as a file that the command wrote.
        "userns": {"nsmode": "host"},  # With the user's own keep-id or auto, root would be someone else.
        "stdin": config["OpenStdin"],
        "terminal": config["Tty"],
        "labels": config["Labels"],
        "mounts": binds + in_memory,
        "volumes": [{"Name": m["Source"], "Dest": m["Target"]} for m in mounts if m["Type"] == "volume"],
        "read_only_filesystem": host.get("ReadonlyRootfs"),
        "selinux_opts": [option.removeprefix("label=") for option in host.get("SecurityOpt") or []],
        "shm_size": host.get("ShmSize"),
        "devices": [{"path": CDI_GPUS}] if host.get("DeviceRequests") else [],
        "portmappings": ports,
        "log_configuration": _LOG,
        "stop_timeout": 0,  # As in Docker, removing it by force kills it at once.
        **_network(host["NetworkMode"]),
    }


def _network(name: str) -> dict[str, Any]:
    mode, _, value = name.partition(":")
    if name in ("default", "bridge"):
        return {}
    if mode in _NETWORK_MODES:
        return {"netns": {"nsmode": mode, "value": value}}
    return {"netns": {"nsmode": "bridge"}, "Networks": {name: {}}}
