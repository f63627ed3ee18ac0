"""Small sample projects."""

import json
import os
import zipfile

from support.cli import command


def write(folder, files, day=None):
    """With `day`, as a git repository whose one commit is of that day."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if day:
        git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        env = {"GIT_COMMITTER_DATE": f"{day}T12:00:00Z", "GIT_CONFIG_GLOBAL": os.devnull}
        for step in (["init"], ["add", "."], ["commit", "-m", "test"], ["tag", "v1"]):
            command(*git, *step, env=env).expect(0)
    return folder


def clone_from(monkeypatch, prefix, folder):
    """Points the git addresses that start with `prefix` at a folder, as a user's own git settings can."""
    rule = {"COUNT": "1", "KEY_0": f"url.{folder.as_uri()}/.insteadOf", "VALUE_0": prefix}
    for name, value in rule.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True), "outputs": []} for cell in cells]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1)


def wheel(folder, name, version="1.0", needs=(), code=""):
    name = name.replace("-", "_")
    path = folder / f"{name}-{version}-py2.py3-none-any.whl"
    requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
    with zipfile.ZipFile(path, "w") as archive:
        info = f"{name}-{version}.dist-info"
        archive.writestr(f"{name}.py", code)
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return path
