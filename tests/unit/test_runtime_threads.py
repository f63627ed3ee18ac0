import pytest
from runtime.common import threads
from support.projects import write

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({**V1, "cpu/cpu.cfs_quota_us": "400000\n"}, 4),
        ({**V1, "cpu/cpu.cfs_quota_us": "-1\n"}, None),
        ({}, None),
    ],
)
def test_the_quota_is_read_from_either_cgroup_version(tmp_path, files, cores):
    assert threads.quota(str(write(tmp_path, files))) == cores
