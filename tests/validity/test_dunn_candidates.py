import numpy as np
import oracles
from hypothesis import given
from hypothesis import strategies as st

from bigclust.neighbours.scan import Points
from bigclust.validity.dunn_candidates import candidates_among
from bigclust.validity.moments import Moments


@given(
    rows=st.integers(60, 200),
    columns=st.integers(1, 20),
    ks=st.lists(st.integers(2, 40), min_size=1, max_size=4),
    offset=st.sampled_from([0, 1e4]),
)
def test_what_is_left_behind_lies_within_the_limits(monkeypatch, rows, columns, ks, offset):
    monkeypatch.setattr("bigclust.validity.dunn_candidates._SHARED_CLUSTERS", 32)
    monkeypatch.setattr("bigclust.validity.dunn_candidates.MOST_AXES", 32)
    values = (offset + np.random.default_rng(rows).normal(size=(rows, columns))).astype("f4")
    distances, wide = oracles.cdist(values, values), values.astype(float)
    nearest = [np.unique(distances[:, :k].argmin(axis=1), return_inverse=True)[1] for k in ks]
    labels = np.stack(nearest, axis=1).astype(np.int32)
    moments = [Moments.of_parts(own, np.ones(rows), wide) for own in labels.T]
    radii = [
        np.array([oracles.cdist(wide[own == c], [mean]).max(initial=0) for c, mean in enumerate(each.means)])
        for own, each in zip(labels.T, moments, strict=True)
    ]
    kept = candidates_among(Points(values, np.arange(rows), labels), moments, radii, 0.05)
    behind = np.setdiff1d(np.arange(rows), kept.rows)
    assert 0 < len(kept) <= 2 * len(ks) * (0.05 * rows + 2)
    for own, (least, margin, reach) in zip(labels.T, kept.limits[0], strict=True):
        same = own[behind, None] == own
        assert (distances[behind][~same] >= least + margin).all()
        assert (distances[behind][same] <= reach).all()


def test_labellings_with_means_in_common_have_the_limits_that_they_have_alone():
    values = np.random.default_rng(0).normal(size=(400, 5)).astype("f4")
    values[200:] = values[:200]
    fine = oracles.cdist(values, values[:20]).argmin(axis=1)
    twins = np.where((fine == 0) & (np.arange(400) >= 200), 20, fine)  # Clusters 0 and 20 have one mean.
    labels = np.stack([fine, np.minimum(fine, 17), twins], axis=1).astype(np.int32)
    moments = [Moments.of_parts(own, np.ones(400), values.astype(float)) for own in labels.T]
    radii = [np.full(len(each.sizes), 9.0) for each in moments]

    def limits(some):
        points = Points(values, np.arange(400), labels[:, some])
        return candidates_among(points, moments[some], radii[some], 0.1).limits[0]

    together = limits(slice(None))
    assert np.array_equal(together, np.concatenate([limits(slice(n, n + 1)) for n in range(3)]))
    rows = values[fine == 0]
    points = Points(rows, np.arange(len(rows)), twins[fine == 0, None].astype(np.int32))
    assert (
        candidates_among(points, moments[2:], radii[2:], 0.99).limits[0, 0, 1] <= 0
    )  # Equal rows are parted.
