import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
HEAD = "from bigclust.kernels.jit import inlined, kernel\n"
CALL = "from own.outer import outer; print(outer(1), sum(outer.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    (own := tmp_path / "own").mkdir()
    (own / "limits.py").write_text("STEP = 10\n")
    (own / "inner.py").write_text(
        f"{HEAD}from own.limits import STEP\n@inlined\ndef inner(x):\n    return x + STEP\n"
    )
    (own / "outer.py").write_text(
        f"{HEAD}from own.inner import (\n    inner,\n)\n@kernel\ndef outer(x):\n    return inner(x)\n"
    )
    (own / "unrelated.py").write_text(HEAD)
    return own


def called(package, **variables):
    """The kernel's result in a new process, and whether its code came from the disk."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": "", "PYTHONDONTWRITEBYTECODE": "1", **variables}
    output = subprocess.check_output([sys.executable, "-c", CALL], cwd=package.parent, env=environment)
    return tuple(map(int, output.split()))


def test_the_cache_follows_the_source_of_every_step_and_nothing_else(package):
    assert called(package) == (11, 0)
    (package / "unrelated.py").write_text(f"{HEAD}# edited\n")
    os.utime(package / "outer.py", (0, 0))
    assert called(package) == (11, 1)
    (package / "limits.py").write_text("STEP = 20\n")
    assert called(package) == (21, 0)
    (compiled,) = package.rglob("*.nbc")
    compiled.write_bytes(compiled.read_bytes()[:100])
    assert called(package) == (21, 0)


def test_two_kinds_of_cpu_share_a_cache_and_no_file(package):
    other = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert called(package) == (11, 0)
    (ours,) = package.rglob("*.nbc")
    ours.rename(hidden := package / "hidden")  # as if both had started at once
    assert called(package, **other) == (11, 0)
    assert not ours.exists()
    hidden.rename(ours)
    assert called(package) == called(package, **other) == (11, 1)


def test_a_cached_kernel_runs_without_the_compiler(package):
    code = f"{CALL}; import sys; print('numba.np.linalg' in sys.modules)"
    environment = {**os.environ, "NUMBA_CACHE_DIR": ""}
    outputs = [
        subprocess.check_output([sys.executable, "-c", code], cwd=package.parent, env=environment).split()
        for _ in range(2)
    ]
    assert outputs == [[b"11", b"0", b"True"], [b"11", b"1", b"False"]]


def test_threads_load_a_cached_kernel_while_others_compile(package):
    assert called(package) == (11, 0)
    code = """from concurrent.futures import ThreadPoolExecutor
from own.outer import outer
print(*ThreadPoolExecutor(4).map(outer, [1, 0.5, 2, 1j]), sum(outer.stats.cache_hits.values()))"""
    environment = {**os.environ, "NUMBA_CACHE_DIR": ""}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=package.parent, env=environment)
    assert output.split() == [b"11", b"10.5", b"12", b"(10+1j)", b"1"]
