import numpy as np
import pyarrow as pa

from bigclust.ingest.store.hashes import hashes, row_hashes


def test_hashes_keep_the_values_that_exports_have_stored():
    assert hashes(pa.array(["", "D-0000000017"])).tolist() == [0, 13914791084159613147]
    assert row_hashes(np.array([[1.5, np.nan, -2]])).tolist() == [42679999819619155]
