import dask
import numpy as np
import pytest

import bigclust
from bigclust.engine import memory
from bigclust.engine.executor import Threads


@pytest.fixture
def cgroups(monkeypatch, tmp_path):
    """Make this process a member of control groups whose files hold these limits."""
    for name in "MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE":
        monkeypatch.delenv(f"SLURM_{name}", raising=False)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)

    def join(membership, limits):
        (tmp_path / "own").write_text(membership)
        for name, limit in limits.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{limit}\n")

    return join


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/\n", {"memory.max": 5000}),
        ("0::/job/step\n", {"job/step/memory.max": "max", "job/memory.max": 5000, "other/memory.max": 1}),
        ("5:cpu:/\n4:memory:/job\n", {"memory/job/memory.limit_in_bytes": 5000}),
        ("4:memory:/hidden/container\n", {"memory/memory.limit_in_bytes": 5000}),
    ],
)
def test_a_control_groups_limit_counts(cgroups, membership, limits):
    cgroups(membership, limits)
    assert memory.this_machine(1).limit == 5000


def test_a_slurm_jobs_limit_counts(cgroups, monkeypatch, tmp_path):
    whole = memory.this_machine(1).limit
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert memory.this_machine(1).limit == whole
    monkeypatch.delenv("SLURM_MEM_PER_NODE")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    assert memory.this_machine(1).limit == 300 << 20
    with pytest.raises(bigclust.InputError, match=r"which has 300\.00 MiB"):
        bigclust.run(np.eye(9), tmp_path / "out", 2)


def test_a_small_container_on_a_large_machine_uses_the_threads_that_fit(cgroups, monkeypatch):
    monkeypatch.setattr(memory, "CPU_COUNT", 64)
    cgroups("0::/\n", {"memory.max": 1 << 30})
    with dask.config.set(num_workers=None):
        assert Threads().threads == 4
