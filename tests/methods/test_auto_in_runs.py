import numpy as np
import pytest
from folders import digest
from oracles import blobs, same_partition

import bigclust
from bigclust.engine.progress import Watcher, watched_by

VALUES, CLASSES = blobs(150)


class Interrupting(Watcher):
    def __init__(self, at=None, fraction=0):
        self.at, self.fraction, self.seen = at, fraction, set()

    def advance(self, stage, fraction):
        self.seen.add(stage)
        if stage == self.at and fraction >= self.fraction:
            raise KeyboardInterrupt


def run(values, out, **options):
    return bigclust.run(values, out, indices="davies_bouldin", **options)


def clusters_of(out):
    return bigclust.export(out)["cluster"].to_numpy()


@pytest.mark.parametrize("stage", ["leaf means", pytest.param("indices", marks=pytest.mark.slow)])
def test_an_interrupted_run_goes_on_to_the_same_bytes(tmp_path, stage, small_blocks, monkeypatch):
    monkeypatch.setattr("bigclust.engine.checkpoints.WORTH_SAVING", 0)
    monkeypatch.setattr("bigclust.methods.auto.discovery._MOST_TRIES", 1)
    apart = {"keep_sentinels": True}  # Scaling then has a read of its own, which shows if it is repeated.
    with watched_by(Interrupting(stage)), pytest.raises(KeyboardInterrupt):
        run(VALUES, tmp_path / "broken", **apart)
    with watched_by(resumed := Interrupting()):
        assert run(VALUES, tmp_path / "broken", **apart).k == 4
    with watched_by(unbroken := Interrupting()):
        run(VALUES, tmp_path / "whole", **apart)
    assert digest(tmp_path / "broken") == digest(tmp_path / "whole")
    assert "column statistics" in unbroken.seen - resumed.seen
    assert ("leaf means" in resumed.seen) == (stage == "leaf means")


@pytest.mark.slow
@pytest.mark.parametrize("last, more", [(np.nan, 0), (-9999, 1)])
def test_the_first_read_serves_scaling_and_pilot_even_if_it_is_interrupted(
    stored, tmp_path, small_blocks, nothing_kept, monkeypatch, last, more
):
    """A sentinel in the last row spoils all that the read has summed, and scaling reads again."""
    monkeypatch.setattr("bigclust.engine.checkpoints.SEGMENT_BLOCKS", 1)
    values, classes = blobs(4201)
    values[-1, 1] = last
    path = stored(values, (2001, 2))
    stop = Interrupting("looking at the columns", 0.7)
    with watched_by(stop), pytest.raises(KeyboardInterrupt):
        run(path, tmp_path / "broken")
    assert list((tmp_path / "broken/checkpoints/opening").iterdir())
    run(path, tmp_path / "broken")
    planned = sum(run(path, None, dry_run=True).reads.values())
    assert planned == 6 and run(path, tmp_path / "whole").passes == pytest.approx(planned + more)
    assert digest(tmp_path / "broken") == digest(tmp_path / "whole")
    model, clusters = bigclust.load(tmp_path / "whole"), clusters_of(tmp_path / "whole")
    np.testing.assert_allclose(model.model_.preparation.scaling.offset, values[:-1].mean(axis=0))
    assert clusters[-1] == -1 and same_partition(clusters[:-1], classes[:-1])
    assert np.array_equal(model.predict(values[1:-1]), clusters[1:-1])


@pytest.mark.slow
def test_a_level_has_exactly_k_clusters_and_predict_repeats_them(tmp_path):
    run(VALUES, tmp_path, method="auto", k=6)
    assert np.unique(clusters_of(tmp_path)).tolist() == list(range(6))
    assert np.array_equal(bigclust.load(tmp_path).predict(VALUES), clusters_of(tmp_path))


@pytest.mark.slow
def test_a_later_run_keeps_the_numbers_and_gives_a_new_kind_the_next(tmp_path):
    run(VALUES[CLASSES > 0], tmp_path / "first")
    run(VALUES, tmp_path / "second", from_run=tmp_path / "first")
    first, second = clusters_of(tmp_path / "first"), clusters_of(tmp_path / "second")
    assert same_partition(second, CLASSES)
    assert np.array_equal(second[CLASSES > 0], first)
    assert set(second[CLASSES == 0]) == {3}
