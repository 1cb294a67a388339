import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bigclust.data.block import Block
from bigclust.neighbours.scan import Points
from bigclust.validity.isolation_estimate import NearestToQueries
from bigclust.validity.labels import StoredLabels


@pytest.mark.parametrize("dtype", ["f8", pytest.param("f4", marks=pytest.mark.slow)])
@given(
    rows=st.integers(12, 400),
    columns=st.integers(1, 12),
    n_centres=st.integers(1, 100),
    ties=st.booleans(),
    room=st.sampled_from([1, 1.5, np.inf]),
)
def test_the_pruned_search_misses_no_neighbour(dtype, rows, columns, n_centres, ties, room):
    random = np.random.default_rng(rows)
    values = random.normal(size=(rows, columns)) + 4 * random.integers(3, size=(rows, 1))
    values, labels = (values.round() if ties else values).astype(dtype), random.integers(3, size=rows)
    asking = np.flatnonzero(random.random(rows) < 0.5) if rows > 20 else np.arange(rows)
    expected = oracles.neighbours(values, 5)[asking]
    farthest = np.square(values[asking].astype(float) - values[expected[:, -1]]).sum(axis=1)
    search = NearestToQueries(
        Points(values[asking], asking, labels[asking, None]),
        np.full(len(asking), room) if room == np.inf else room * farthest,
        values[random.integers(rows, size=n_centres)],
        5,
        [StoredLabels("labels", np.arange(3))],
    )
    spans = (0, rows // 3), (rows // 3, rows // 3), (rows // 3, rows)
    found = search.merge(
        [search.measure(Block(a, b, values[a:b], {"labels": labels[a:b]})) for a, b in spans]
    )
    assert np.array_equal(found.rows, expected)
    assert np.array_equal(found.labels[:, :, 0], labels[expected])
