"""Tests the memory check behind `sample_batch` and other large requests."""

import os
import sys

import pytest

from widestep._base import cgroups, memory


def test_the_error_names_the_request_its_size_and_the_limit(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**30)
    memory.require_memory(2**30, "a rollout")
    with pytest.raises(MemoryError, match=r"^a rollout would need 1\.5 TiB of memory, but the limit is 1 GiB$"):
        memory.require_memory(3 * 2**39, "a rollout")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b\n", {"a/b/memory.max": "max\n", "a/memory.max": "500\n", "other/memory.max": "1\n"}),
        ("0::/not/mounted\n", {"memory.max": "500\n"}),
        ("5:cpu:/c\n4:memory:/a\n", {"memory/a/memory.limit_in_bytes": "500\n", "memory/c/memory.limit_in_bytes": "1"}),
    ],
)
def test_cgroup_limits_are_found(tmp_path, membership, files):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroups.memory_limits(tmp_path / "cgroup", tmp_path)) == [500]


@pytest.mark.parametrize("root", ["cpu", "cpu,cpuacct"])
def test_only_the_cpu_controllers_own_group_limits_the_cpus(tmp_path, root):
    (tmp_path / "cgroup").write_text("7:cpuset:/other\n4:memory:/other\n3:cpu,cpuacct:/own\n1:name=systemd:/other\n")
    for group, quota in {"own": "400000", "other": "100000"}.items():
        (tmp_path / root / group).mkdir(parents=True)
        (tmp_path / root / group / "cpu.cfs_quota_us").write_text(quota)
        (tmp_path / root / group / "cpu.cfs_period_us").write_text("100000")
    assert list(cgroups.cpu_quotas(tmp_path / "cgroup", tmp_path)) == [4]


def test_a_system_that_does_not_tell(monkeypatch, tmp_path):
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(memory.windows, "physical_memory", lambda: None)
    assert memory._physical_memory() == sys.maxsize
    assert not list(cgroups.memory_limits(tmp_path / "missing", tmp_path))
