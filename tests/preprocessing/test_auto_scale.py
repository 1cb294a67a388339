import numpy as np
import pandas as pd
import pytest
from oracles import same_partition

import bigclust
from bigclust.data.scaling import Scaling
from bigclust.preprocessing.tails import find_tails
from bigclust.preprocessing.whitening import find_whitening


def test_each_column_gets_what_its_shape_needs_and_the_run_says_so(tmp_path):
    random, kinds = np.random.default_rng(0), np.repeat([0, 1], 300)
    frame = pd.DataFrame(
        {
            "area": random.lognormal(5 * kinds, 0.5) * (np.arange(600) > 0),
            "tilt": random.standard_t(2, 600),
            "grey": random.normal(100, 5, 600),
            "spiked": np.r_[random.normal(size=599), 1e4],
        }
    )
    summary = bigclust.run(frame, tmp_path / "out", k=2, indices="davies_bouldin")
    (group,) = summary.groups
    assert (group.scale, group.log, group.asinh) == ("auto", ["area"], ["tilt", "spiked"])
    assert any("logarithms" in note and "'area'" in note for note in summary.notes)
    model = bigclust.load(tmp_path / "out")
    assert same_partition(model.predict(frame)[1:], kinds[1:])
    scaling = model.model_.preparation.scaling
    scaled = scaling.apply(frame.to_numpy())
    assert np.allclose(scaled.mean(axis=0), 0)
    assert np.corrcoef(scaled[1:, 0], np.log(frame["area"][1:]))[0, 1] > 0.99
    assert np.allclose(scaling.undo(scaled), frame)
    assert np.isfinite(scaling.apply(-frame.to_numpy())).all()


@pytest.mark.parametrize(
    "column",
    [
        np.random.default_rng(0).normal(size=500),
        np.random.default_rng(0).random(500),
        np.arange(500) % 100 == 0,
        np.zeros(500),
        np.full(500, np.nan),
    ],
    ids=["normal", "uniform", "flag", "constant", "missing"],
)
def test_columns_without_tails_are_left_alone(column):
    assert find_tails(column[:, None].astype(float), [0], np.array([column.std()])) is None


def test_whitening_halves_the_leading_axes_logarithms_and_can_be_stored_and_undone():
    values = np.random.default_rng(0).normal(size=(2000, 140)) * np.tile(0.9 ** np.arange(70), 2)
    values -= values.mean(axis=0)
    whitening, variances = find_whitening(values, [range(70), range(70, 140)])
    scaling = Scaling.taken_from(Scaling(np.zeros(140), np.ones(140), None, whitening).arrays())
    whitened = scaling.apply(values)
    before, after = (np.linalg.svd(each[:, :70], compute_uv=False) for each in (values, whitened))
    assert np.allclose(after[:32] / after[0], np.sqrt(before[:32] / before[0]))
    assert np.allclose(after[32:], before[32:])
    assert np.allclose(whitened.var(axis=0), variances)
    assert np.allclose(scaling.undo(whitened), values)


def test_a_lone_embedding_is_brought_to_one_length_beside_other_columns():
    values = np.random.default_rng(0).normal(size=(300, 66))
    whitened = find_whitening(values, [range(2, 66)])[0].apply(values)
    assert np.ptp(np.linalg.norm(whitened[:, 2:], axis=1)) < 1e-9
    assert np.array_equal(whitened[:, :2], values[:, :2])


def test_a_column_too_small_to_square_is_not_called_constant(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)) * [1, 1e-170], columns=["a", "b"])
    with pytest.raises(bigclust.InputError, match="'b' differ by so little"):
        bigclust.run(frame, tmp_path / "out", k=2)
