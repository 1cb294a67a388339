import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

import bigclust
from bigclust.ingest.dataset import open_dataset
from bigclust.ingest.options import Reading
from bigclust.preprocessing.context import find_context

ROWS = 3000


def measured(seed=0):
    random = np.random.default_rng(seed)
    centres = np.array([[2, 2, 90], [40, 1, 140], [9, 8, 30]])[random.integers(3, size=ROWS)]
    return pd.DataFrame(centres * random.lognormal(0, 0.2, centres.shape), columns=list("abc")), random


@pytest.fixture
def context_of(tmp_path):
    def find(frame):
        dataset = open_dataset(frame, Reading(), 0, lambda: str(tmp_path / "store"))
        return [each.name for each in find_context(dataset)]

    return find


@pytest.mark.parametrize("seed", range(3))
def test_codes_counters_and_positions_are_found_without_their_names(context_of, seed):
    frame, random = measured(seed)
    across = random.uniform(0, 1500, ROWS)
    frame = frame.assign(p=4100 + np.arange(ROWS) // 40, q=1 + across // 375, r=across)
    assert context_of(frame) == ["p", "q", "r"]


def test_a_name_decides_where_rows_are_few(context_of):
    frame, random = measured()
    frame = frame.assign(posX_mm=random.normal(size=ROWS), line_width=frame["a"], shift_um=frame["b"])
    assert context_of(frame[:50]) == ["posX_mm"]


def test_measurements_that_look_like_context_stay(context_of):
    frame, random = measured()
    frame = frame.assign(
        grade=pd.qcut(frame["a"], 3, labels=False),
        two_kinds=random.normal(size=ROWS) + 8 * random.integers(2, size=ROWS),
        rare_kind=np.where(np.arange(ROWS) == 1234, 50, random.random(ROWS)),
        rare_flag=(random.random(ROWS) < 0.01).astype(int),
    )
    assert context_of(frame.sort_values("c", ignore_index=True)) == []


@pytest.mark.parametrize(
    "values",
    [load_digits().data, load_breast_cancer().data, np.random.default_rng(0).random((ROWS, 5))],
    ids=["digits", "cells", "uniform"],
)
def test_tables_of_measurements_have_none(context_of, values):
    assert context_of(pd.DataFrame(values).add_prefix("c")) == []


def test_a_run_says_what_it_set_aside_and_features_overrules_it(tmp_path):
    frame, random = measured()
    frame, cheap = frame.assign(p=random.integers(1, 5, ROWS)), {"k": 3, "indices": "davies_bouldin"}
    summary = bigclust.run(frame, tmp_path / "default", **cheap)
    assert summary.layout.columns == ("a", "b", "c")
    assert any("'p' (a code)" in note for note in summary.notes)
    assert bigclust.predict(tmp_path / "default", frame[:99], tmp_path / "new").n_features == 3
    assert bigclust.run(frame, tmp_path / "all", features="*", **cheap).n_features == 4
