import pytest
from runtime.process import threads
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


@pytest.mark.parametrize(
    ("files", "env", "expected"),
    [
        ({"memory.max": "max\n"}, {}, 16),
        ({"cpu.max": "300000 100000\n"}, {}, 3),
        ({"memory.max": "2147483648\n"}, {}, 4),
        ({"memory/memory.limit_in_bytes": "1000\n"}, {}, 1),
        ({}, {"OMP_NUM_THREADS": "5"}, 5),
        ({}, {"OMP_NUM_THREADS": "0"}, 1),
        ({}, {"OMP_NUM_THREADS": "4,2"}, 16),
    ],
)
def test_compilers_fit_the_cores_and_the_memory(tmp_path, monkeypatch, files, env, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    assert threads.compilers(env, str(write(tmp_path, files))) == expected
