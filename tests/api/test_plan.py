import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs

import bigclust
from bigclust.api.plan import preflight
from bigclust.engine.memory import Machine, Need
from bigclust.engine.rows import Rows


@pytest.mark.parametrize("options", [{"indices": "davies_bouldin", "scale": "standard"}, {}])
def test_the_plan_reads_no_chunk_and_predicts_reads_and_disk(
    options, stored, counted, nothing_kept, tmp_path
):
    array = counted(stored(blobs(7_500)[0].astype("f4"), (7_500, 2)))
    planned = bigclust.run(array, k=4, dry_run=True, **options)
    assert array.store.chunks_read == 0
    summary = bigclust.run(array, tmp_path / "out", 4, **options)
    assert summary["passes"] == pytest.approx(sum(planned["reads"].values()), abs=1)
    written = sum(
        path.stat().st_size for path in (tmp_path / "out/rows.zarr").rglob("[0-9]*") if path.is_file()
    )
    assert written == pytest.approx(planned["disk"]["bytes"], rel=0.05)
    assert "30,000 rows by 2 features" in str(planned)


def test_the_plan_of_a_table_gives_the_roles_and_writes_nothing(tmp_path):
    values, classes = blobs(20)
    frame = pd.DataFrame(values, columns=["width", "depth"]).assign(kind=classes, serial=np.arange(80))
    frame.to_csv(tmp_path / "table.csv", index=False)
    text = str(bigclust.run(tmp_path / "table.csv", k="2:4", dry_run=True, id="serial", truth="kind"))
    assert all(line in text for line in ("features: width, depth", "id: serial", "truth: kind", "scale auto"))
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_huge_chunks_are_refused_before_any_read(tmp_path, monkeypatch):
    monkeypatch.setattr("bigclust.engine.memory.this_machine", lambda _: Machine("node7", 2, 2 * 10**9))
    zarr.create_array(tmp_path / "a.zarr", shape=(10**8, 32), chunks=(10**7, 32), dtype="f4")
    with pytest.raises(bigclust.InputError, match=r"on node7, which has 1.86 GiB.*chunks of about 16 MB"):
        preflight(Rows(bigclust.open_features(tmp_path / "a.zarr"), None), [8])
    assert "To make it fit" in str(bigclust.run(tmp_path / "a.zarr", k=8, dry_run=True))


@given(st.integers(1, 1 << 20), st.integers(4, 512), st.integers(1, 64), st.integers(1 << 29, 1 << 32))
def test_the_advised_number_of_threads_is_the_most_that_fits(block_rows, row_bytes, threads, limit):
    need = Need.of([0, block_rows], row_bytes, 0, 100_000, [8])
    fitting = [count for count in range(1, threads + 1) if need.on(count) <= limit]
    if threads in fitting:
        return need.check(Machine("node", threads, limit))
    with pytest.raises(bigclust.InputError) as refusal:
        need.check(Machine("node", threads, limit))
    assert (f"at most {len(fitting)} threads" in str(refusal.value)) == bool(fitting)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [
        (1_100_000, 32, ["-k", 3]),
        (2_000_000, 32, ["-k", "2:12"]),
        (2_000_000, 32, ["-k", 8, "--method", "fuzzy"]),
        (2_000_000, 32, ["-k", 8, "--method", "ward"]),
        (200_000, 500, ["-k", 100]),
    ],
)
def test_the_predicted_memory_holds_and_is_not_far_too_much(stored, tmp_path, rows, columns, options):
    random = np.random.default_rng(0)
    values = random.standard_normal((rows, columns), "f4") + random.integers(2, size=(rows, 1), dtype="u1")
    # A child's peak includes what its parent held when it started, so the child reports its own.
    script = """import atexit, bigclust.cli
atexit.register(lambda: open("status", "w").write(open("/proc/self/status").read()))
bigclust.cli.launch()"""

    def run(path, *more):
        words = [
            sys.executable,
            "-c",
            script,
            "run",
            path,
            *options,
            "--workers",
            2,
            "--memory",
            "1.1GB",
            *more,
        ]
        return subprocess.check_output(list(map(str, words)), cwd=tmp_path)

    run(stored(values[:25_000], (5_000, columns)), "-o", "compiling")
    path = stored(values, ((1 << 22) // columns, columns))
    memory = json.loads(run(path, "--dry-run", "--json"))["memory"]
    run(path, "-o", "out")
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", (tmp_path / "status").read_text())[1])
    assert 0.6 < peak / (memory["needed"] + memory["kept"]) <= 1
