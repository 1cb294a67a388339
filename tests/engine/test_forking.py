import multiprocessing

import dask
import pytest
import zarr
from oracles import blobs

import bigclust


def inertia_of(store):
    return bigclust.KMeans(4).fit(store).inertia_


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("threads", [None, 3])
def test_a_process_that_is_forked_after_a_fit_can_fit_too(small_blocks, tmp_path, threads):
    zarr.create_array(store := str(tmp_path / "rows.zarr"), data=blobs(200)[0], chunks=(50, 1))
    with dask.config.set(num_workers=threads):
        expected = inertia_of(store)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(inertia_of, [store]).get(timeout=30) == expected
