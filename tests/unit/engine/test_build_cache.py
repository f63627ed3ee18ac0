"""The shapes are those of the engine's source: api/types/build/cache.go, and the route of /system/df."""

import pytest

from dlstrata.build import build_cache
from dlstrata.engine.buildkit import cache_records

STEPS = {
    "run": ("mount / from exec python3 -m layers.common.build /dlstrata-build/files/keras", None),
    "workdir": ("[image 2/2] WORKDIR /work", "run"),
    "theirs": ("[2/2] WORKDIR /work", "base"),
}


def records(parent):
    return [
        {"ID": name, "Description": text} | (parent(above) if above else {})
        for name, (text, above) in STEPS.items()
    ]


@pytest.mark.parametrize(
    "answer",
    [
        {"BuildCache": records(lambda above: {"Parent": above})},
        {"BuildCache": records(lambda above: {" Parents": [above]})},
        {"BuildCacheUsage": {"Items": records(lambda above: {" Parents": [above]})}},
    ],
    ids=["20.10", "23", "29"],
)
def test_our_steps_are_found_on_every_engine(answer):
    assert build_cache.steps(cache_records(answer)) == ["run", "workdir"]


def test_an_empty_cache():
    assert cache_records({"BuildCache": None}) == cache_records({"BuildCacheUsage": {}}) == []


def test_a_layer_that_was_seen_to_be_ours_stays_so_and_claims_nothing_on_it():
    layers = [{"ID": "layer"}, {"ID": "theirs", "Parent": "layer"}]
    found = cache_records({"BuildCache": [one | {"Description": "fileop target"} for one in layers]})
    assert (build_cache.steps(found), build_cache.steps(build_cache.with_known(found, ["layer"]))) == (
        [],
        ["layer"],
    )
