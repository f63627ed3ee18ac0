"""Pushes a verified image to a registry, with its SBOM and its report."""
