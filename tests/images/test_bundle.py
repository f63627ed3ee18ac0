import pytest
from support.cli import INVOKE, ROOT, command, invoke
from support.containers import compare_layers
from support.daemons import second_engine


def test_a_bundle_needs_no_store(containers, client, theano_image, tmp_path):
    bundle, tag, empty = tmp_path / "a b.tar", containers.tag(), {"DLSTRATA_CACHE": tmp_path / "store"}
    invoke("bundle", "--cuda", "9.2", "--backends", "theano", "--output", bundle).expect(0)
    invoke("build", "--bundle", bundle, "--backends", "cntk", env=empty).expect(2, "it was made for theano")
    invoke("build", "--bundle", bundle, "--tag", tag, env=empty).expect(0)
    again, first = (client.images.get(name) for name in (tag, theano_image))
    compare_layers(tag, theano_image).expect(0)
    assert again.labels["dlstrata.lock"] == first.labels["dlstrata.lock"]
    bundle.unlink()


@pytest.mark.shard("bundles")
def test_a_bundle_builds_on_an_empty_engine_with_no_route_out(client, image, tmp_path):
    invoke("bundle", "--cuda", "9.2", "--output", tmp_path / "bundle.tar").expect(0)
    cut_off = ["unshare", "--net"]
    assert command(*cut_off, "cat", "/proc/net/route").expect(0).out.count("\n") <= 1  # at most its header
    with second_engine(wrapper=cut_off) as env:
        env["DLSTRATA_CACHE"] = tmp_path / "store"
        command(*cut_off, *INVOKE, "build", "--bundle", tmp_path / "bundle.tar", env=env).expect(0)
        command(*cut_off, *INVOKE, "verify", "--cuda", "9.2", env=env).expect(0, " 0 failed")
        layers = command(
            "docker", "inspect", '--format={{join .RootFS.Layers " "}}', image, env=env
        ).out.split()
    assert len(set(layers) - set(client.images.get(image).attrs["RootFS"]["Layers"])) <= 1  # Theano's cache


@pytest.mark.shard("reproduce")
def test_two_builds_give_the_same_layers():
    # An engine that makes a layer a second time never frees the copy, so this one is thrown away.
    with second_engine() as env:
        command(ROOT / "scripts/reproduce", env=env).expect(0, "layers are equal")


def test_the_comparison_of_layers_can_fail(containers, theano_image):
    one, other = (containers.derive("dlstrata-os:bookworm", f"echo {n} > /file") for n in (1, 2))
    compare_layers(one, other).expect(1, "DIFFERENT", "1 of 2 layers")
