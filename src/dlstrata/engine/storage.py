"""The containers and volumes that dlstrata has left in the engine."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from docker.errors import APIError, NotFound

from dlstrata.engine.connection import Connected

CONTAINER_LABEL = "dlstrata.container"
CACHE_VOLUME = "dlstrata-cache"  # Up to release e618ace, it held the home folder of all projects.
CACHE_LABEL = "dlstrata.cache"  # It marks a volume with one project's compiled code.
RESULTS_LABEL = "dlstrata.results"  # It marks a container that may hold the only copy of a run's files.


class Storage(Connected):
    def containers(self) -> list[dict[str, Any]]:
        return list(self.api.containers(all=True, filters={"label": CONTAINER_LABEL}))

    def images_in_use(self) -> set[str]:
        """Return the ids of the images that anybody's containers were made from."""
        return {f"sha256:{one['ImageID'].removeprefix('sha256:')}" for one in self.api.containers(all=True)}

    def create_container(self, name: str, image: str, command: list[str], **settings: Any) -> None:
        """`settings` are those of the SDK's method of this name."""
        self.api.create_container(image, command, name=name, **settings)

    def remove_container(self, name: str) -> None:
        with suppress(NotFound):
            self.api.remove_container(name, v=True, force=True)

    def commit(self, container: str, tag: str, labels: Mapping[str, str], variables: Collection[str]) -> None:
        """Keep a container's files as an image. Of its own variables, the image gets only those named."""
        found = self.api.inspect_container(container)
        config = self.api.inspect_image(found["Image"])["Config"]
        held = {text.partition("=")[0]: text for text in config["Env"]}
        for text in found["Config"]["Env"]:
            # The engine would add each variable, and so any secret, unless it is listed with no value.
            name = text.partition("=")[0]
            held[name] = text if name in variables else held.get(name, name)
        # It would also take over the container's user, who is one of this machine.
        config |= {"Env": list(held.values()), "User": config.get("User") or "0"}
        config["Labels"] |= labels
        self.api.commit(container, *tag.split(":"), conf=config)

    def has_volume(self, name: str) -> bool:
        return any(v["Name"] == name for v in self.api.volumes({"name": name}).get("Volumes") or [])

    def volumes(self, label: str) -> list[str]:
        return [volume["Name"] for volume in self.api.volumes({"label": label}).get("Volumes") or []]

    def remove_volume(self, name: str) -> str | None:
        """Remove a volume. If the engine refuses, return the reason."""
        try:
            self.api.remove_volume(name)
        except APIError as error:
            return str(error.explanation)
        return None
