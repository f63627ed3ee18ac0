"""Puts the tests of one stack in the shard that tests/shards.toml gives it."""

import pytest

from dlstrata import files
from support.cli import ROOT

SHARDS = files.parse_toml((ROOT / "tests/shards.toml").read_text())
_BY_STACK = {stack: name for name, shard in SHARDS.items() for stack in shard.get("stacks", ())}


def shard_of(stack):
    return pytest.mark.shard(_BY_STACK[stack])


def each(stacks):
    return [pytest.param(stack, marks=shard_of(stack)) for stack in stacks]
