import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs

import bigclust
from bigclust.cli.plan_text import of_plan
from bigclust.engine.memory import Machine, Need
from bigclust.engine.rows import Rows
from bigclust.pipeline.plan import plan, preflight


@pytest.mark.parametrize("options", [{"indices": "davies_bouldin", "scale": "standard"}, {}])
def test_the_plan_reads_no_chunk_and_predicts_reads_and_disk(
    options, stored, counted, nothing_kept, tmp_path
):
    array = counted(stored(blobs(7_500)[0].astype("f4"), (7_500, 2)))
    planned = plan(array, 4, **options)
    assert array.store.chunks_read == 0
    summary = bigclust.run(array, tmp_path / "out", 4, **options)
    assert summary["passes"] == pytest.approx(sum(planned["reads"].values()), abs=1)
    written = sum(path.stat().st_size for path in (tmp_path / "out/rows.zarr").rglob("c/*"))
    assert written == pytest.approx(planned["disk"]["bytes"], rel=0.05)
    assert "30,000 rows by 2 features" in of_plan(planned)


def test_the_plan_of_a_table_gives_the_roles_and_writes_nothing(tmp_path):
    values, classes = blobs(20)
    frame = pd.DataFrame(values, columns=["width", "depth"]).assign(kind=classes, serial=np.arange(80))
    frame.to_csv(tmp_path / "table.csv", index=False)
    text = of_plan(plan(tmp_path / "table.csv", "2:4", id="serial", truth="kind"))
    assert all(
        line in text for line in ("features: width, depth", "id: serial", "truth: kind", "scale standard")
    )
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_huge_chunks_are_refused_before_any_read(tmp_path, monkeypatch):
    monkeypatch.setattr("bigclust.engine.memory.this_machine", lambda _: Machine("node7", 2, 2 * 10**9))
    zarr.create_array(tmp_path / "a.zarr", shape=(10**8, 32), chunks=(10**7, 32), dtype="f4")
    with pytest.raises(bigclust.InputError, match=r"on node7, which has 1.86 GiB.*chunks of about 16 MB"):
        preflight(Rows(bigclust.open_features(tmp_path / "a.zarr"), None), [8])
    assert "To make it fit" in of_plan(plan(tmp_path / "a.zarr", 8))


@given(st.integers(1, 1 << 20), st.integers(4, 512), st.integers(1, 64), st.integers(1 << 29, 1 << 32))
def test_the_advised_number_of_threads_is_the_most_that_fits(block_rows, row_bytes, threads, limit):
    need = Need.of([0, block_rows], row_bytes, 0, 100_000, [8])
    fitting = [count for count in range(1, threads + 1) if need.on(count) <= limit]
    if threads in fitting:
        return need.check(Machine("node", threads, limit))
    with pytest.raises(bigclust.InputError) as refusal:
        need.check(Machine("node", threads, limit))
    assert (f"at most {len(fitting)} threads" in str(refusal.value)) == bool(fitting)
