import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bigclust.data.block import Block, BlockCache
from bigclust.kernels.distances.tile import pair_distances, squared_distances, tolerance
from bigclust.kernels.kmeans.assign import own_squares
from bigclust.kernels.kmeans.sums import NO_SUMS, empty_sums
from bigclust.kmeans.centres import Centres

shapes = {
    "rows": st.integers(1, 900),
    "columns": st.integers(1, 40),
    "k": st.one_of(st.integers(1, 130), st.just(1100)),
    "dtype": st.sampled_from(["f4", "f8"]),
}


@given(**shapes, offset=st.sampled_from([0, 1e5]))
def test_distances_are_within_the_stated_tolerance(rows, columns, k, dtype, offset):
    random = np.random.default_rng(rows)
    values, points = ((offset + random.normal(size=(n, columns))).astype(dtype) for n in (rows, k))
    truth = cdist(values, points, "sqeuclidean")
    np.testing.assert_allclose(squared_distances(values, points), truth, rtol=tolerance(values))
    i, j = random.integers(rows, size=20), random.integers(k, size=20)
    np.testing.assert_allclose(pair_distances(values, i, points, j), truth[i, j], rtol=1e-14)


@given(**shapes)
def test_a_tie_goes_to_the_lower_centre(rows, columns, k, dtype):
    random = np.random.default_rng(rows)
    values, points = (random.integers(4, size=(n, columns)).astype(dtype) for n in (rows, k))
    centres, truth = Centres.at(points), cdist(values, points, "sqeuclidean")
    labels, squares = centres.nearest(Block(0, rows, values, {}))
    assert np.array_equal(labels, truth.argmin(axis=1))
    assert np.array_equal(squares, truth.min(axis=1))
    truth[np.arange(rows), labels] = np.inf
    assert np.array_equal(centres.runners_up(values, labels), truth.min(axis=1))


moving = shapes | {
    "columns": st.one_of(st.integers(1, 40), st.integers(128, 150)),
    "step": st.sampled_from([0, 1e-6, 0.03, 1]),
}


def use_8_bits(monkeypatch, wanted):
    """Whatever the CPU. For float64 they take seconds more to compile, so slow tests cover that."""
    monkeypatch.setattr("bigclust.kmeans.centres.multiplies_bytes", lambda: wanted)


@given(**moving)
def test_bounds_change_no_bit(monkeypatch, rows, columns, k, dtype, step):
    use_8_bits(monkeypatch, dtype == "f4")
    random = np.random.default_rng(rows)
    values = random.integers(6, size=(rows, columns)).astype(dtype)
    centres, cache = Centres.at(random.integers(6, size=(k, columns)).astype(dtype)), BlockCache(1 << 30)
    for _ in range(4):
        pruned = centres.visit(Block(0, rows, values, {}, cache=cache), NO_SUMS, again=2)
        afresh = Centres.at(centres.points).nearest(Block(0, rows, values, {}))
        assert [part.tobytes() for part in pruned] == [part.tobytes() for part in afresh]
        centres = centres.moved_to(centres.points + (step * random.normal(size=(k, columns))).astype(dtype))


@given(**moving, room=st.sampled_from([0, 30_000, 1 << 30]))
def test_changes_are_those_of_the_rows_that_moved(monkeypatch, rows, columns, k, dtype, step, room):
    monkeypatch.setattr("bigclust.kmeans.centres._BATCHES_AT_ONCE", 1)
    use_8_bits(monkeypatch, dtype == "f4")
    random = np.random.default_rng(rows)
    groups = 3 * random.integers(3, size=(5, columns))
    values = (groups[np.arange(rows) % 5] + random.integers(4, size=(rows, columns))).astype(dtype)
    centres, cache = Centres.at(values[random.integers(rows, size=k)]), BlockCache(room)

    def sums_by_cluster(centres):
        return np.eye(k)[Centres.at(centres.points).labels(Block(0, rows, values, {}))].T @ values

    for _ in range(5):
        moves = step * random.normal(size=(k, columns)) * random.random((k, 1)) ** 4
        earlier, centres = centres, centres.moved_to(centres.points + moves.astype(dtype))
        sums = empty_sums(centres.origins, from_zero=True)
        centres.add_changes(Block(0, rows, values, {}, cache=cache), earlier, sums, again=2)
        assert np.array_equal(sums.offsets[:, :columns], sums_by_cluster(centres) - sums_by_cluster(earlier))


@given(
    **moving | {"k": st.integers(1, 32), "dtype": st.just("f4")},
    least=st.lists(st.sampled_from([0, 1 << 30]), min_size=4, max_size=4),
)
def test_the_kernel_for_few_centres_changes_no_bit(monkeypatch, rows, columns, k, dtype, step, least):
    random = np.random.default_rng(rows)
    values = random.integers(6, size=(rows, columns)).astype(dtype)
    centres, cache = Centres.at(random.integers(6, size=(k, columns)).astype(dtype)), BlockCache(1 << 30)
    for size in least:  # Either kernel takes over the other's bounds.
        monkeypatch.setattr("bigclust.kernels.kmeans.assign._WORTH_COMPILING", size)
        pruned = centres.visit(Block(0, rows, values, {}, cache=cache), NO_SUMS, again=2)
        monkeypatch.setattr("bigclust.kernels.kmeans.assign._WORTH_COMPILING", 1 << 30)
        afresh = Centres.at(centres.points).nearest(Block(0, rows, values, {}))
        assert [part.tobytes() for part in pruned] == [part.tobytes() for part in afresh]
        centres = centres.moved_to(centres.points + (step * random.normal(size=(k, columns))).astype(dtype))


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.slow)])
def test_the_projection_changes_no_bit(monkeypatch, dtype):
    random = np.random.default_rng(0)
    mixing = random.integers(-2, 3, (12, 250))
    values = (random.integers(4, size=(2000, 12)) @ mixing + random.integers(2, size=(2000, 250))).astype(
        dtype
    )
    use_8_bits(monkeypatch, True)
    centres, cache = Centres.at(values[[*range(700), 3]]), BlockCache(1 << 30)
    for _ in range(3):
        assert len(centres._prepared[1].axes.codes)
        labels, _ = centres.visit(Block(0, 2000, values, {}, cache=cache), NO_SUMS, again=2)
        assert np.array_equal(labels, cdist(values, centres.points, "sqeuclidean").argmin(axis=1))
        moves = random.integers(-1, 2, (701, 12)) * (random.random((701, 12)) < 0.05) @ mixing
        centres = centres.moved_to(centres.points + moves.astype(dtype))


@pytest.mark.parametrize(
    ("k", "dtype"), [(260, "f4"), (1100, "f4"), pytest.param(600, "f8", marks=pytest.mark.slow)]
)
def test_the_8_bit_tile_changes_no_bit(monkeypatch, k, dtype):
    random = np.random.default_rng(k)
    groups = 4 * random.integers(3, size=(30, 131))
    values = (groups[np.arange(1500) % 30] + random.integers(3, size=(1500, 131))).astype(dtype)
    values[:2] *= 300
    values[2] *= 1e15  # beyond what the codes can stand for
    points = values[[*range(k - 4), 9, 9, 5, 20]]
    use_8_bits(monkeypatch, True)
    centres, cache = Centres.at(points), BlockCache(1 << 30)
    for _ in range(4):
        assert centres._prepared[1]
        labels, squares = centres.visit(Block(0, 1500, values, {}, cache=cache), NO_SUMS, again=2)
        truth = cdist(values, centres.points, "sqeuclidean")
        assert np.array_equal(labels, truth.argmin(axis=1))
        assert np.array_equal(squares[3:], truth.min(axis=1)[3:])
        moves = random.integers(-1, 2, points.shape) * (random.random((k, 131)) < 0.03)
        centres = centres.moved_to(centres.points + moves.astype(dtype))


def awkward(kind, random, shape):
    rows, columns = shape
    values = random.normal(size=(rows, 10)) @ random.normal(size=(10, columns))
    return {
        "offset": values + 1e6,
        "outliers": values * np.exp(6 * random.normal(size=(rows, 1))),
        "unlike columns": values * np.exp(4 * random.normal(size=columns)),
        "tiny": values * 1e-17,
        "huge": values * 2e14,
        "sparse": random.random(shape) < 0.01,
        "constant": np.ones(shape) * random.integers(50, size=(rows, 1)),
        "duplicates": values[random.integers(40, size=rows)],
        "signs": np.sign(
            random.random(shape) - random.random((rows, 1)).round()
        ),  # The largest dot products.
    }[kind].astype("f4")


@pytest.mark.parametrize(
    ("kind", "columns", "k"),
    [
        *((kind, 131, 270) for kind in ("offset", "outliers", "unlike columns", "tiny", "huge", "sparse")),
        ("constant", 243, 530),
        ("duplicates", 243, 530),
        ("outliers", 243, 530),
        pytest.param("signs", 65_536, 35, marks=pytest.mark.slow),
    ],
)
def test_the_8_bit_tile_is_right_even_where_it_does_not_pay(monkeypatch, kind, columns, k):
    use_8_bits(monkeypatch, True)
    monkeypatch.setattr("bigclust.kmeans.centres.tells_apart", lambda *_: True)
    random = np.random.default_rng(0)
    values, points = np.split(awkward(kind, random, (61 + k, columns)), [61])
    centres, cache = Centres.at(points), BlockCache(1 << 30)
    for _ in range(2):
        assert centres._prepared[1]
        labels, squares = centres.visit(Block(0, 61, values, {}, cache=cache), NO_SUMS, again=2)
        truth = np.array(
            [own_squares(values, np.full(61, one, "i4"), centres.layout.points) for one in range(k)]
        )
        assert np.array_equal(labels, truth.argmin(axis=0)) and np.array_equal(squares, truth.min(axis=0))
        pulls = (values[random.integers(61, size=k)] - points) * random.random((k, 1), "f4") ** 12
        centres = centres.moved_to(points + pulls)


def test_centres_too_close_for_8_bits_use_the_float_tile(monkeypatch):
    use_8_bits(monkeypatch, True)
    points = np.random.default_rng(0).normal(size=(300, 128)) + 1e4 * (np.arange(300) % 3)[:, None]
    assert Centres.at(points.astype("f4"))._prepared[1] is None


@pytest.mark.slow
def test_the_kernel_is_right_on_a_cpu_without_wide_vectors(tmp_path):
    plain = {
        **os.environ,
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    assert subprocess.run([sys.executable, "-m", "pytest", "-q", __file__], env=plain).returncode == 0
