"""Podman as the engine. It answers most of Docker's API, so only what differs is here."""
