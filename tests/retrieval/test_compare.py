import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from retrieval_oracles import matches, recall_with_feedback
from scipy.stats import binomtest

from bigclust import InputError, compare
from bigclust.data.source import in_memory
from bigclust.engine.rows import Rows
from bigclust.retrieval.comparison import Comparison, chance_of_loss
from bigclust.validity.labels import StoredLabels

GROUPS = {"left": "a", "right": "b", "noise": "c,d"}


def corners(rows=120, names=("w", "x", "y", "z")):
    """Four classes that only `a` and `b` together tell apart."""
    labels = np.arange(rows) % 4
    values = np.random.default_rng(0).normal(size=(rows, 4))
    values[:, :2] += 8 * np.c_[labels % 2, labels // 2]
    return pd.DataFrame(values, columns=list("abcd")).assign(kind=np.array(names)[labels])


@settings(max_examples=6)
@given(st.integers(0, 99), st.integers(1, 4))
def test_figures_equal_their_definitions_among_duplicates_and_ties(small_blocks, seed, width):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(150) % 3)
    values = (random.integers(0, 4, (150, width)) + labels[:, None]).astype("f4")
    figures, match = compare(values, labels)["groups"]["all"], matches(values, labels)
    precisions = (match.cumsum(axis=1) / np.arange(1, 150))[match].reshape(150, 49)
    assert figures["accuracy"] == pytest.approx(match[:, 0].mean())
    assert figures["precision"] == pytest.approx(match[:, :20].mean())
    assert figures["average_precision"] == pytest.approx(precisions.mean())
    assert figures["precision_at_recall"][9::10] == pytest.approx(precisions[:, [24, 48]].mean(axis=0))
    assert figures["recall_without_feedback"][1] == pytest.approx(match[:, :40].sum(axis=1).mean() / 49)
    assert not np.hstack(list(figures["errors"].values())).any()
    ease = [precisions[labels == label].mean() for label in range(3)]
    assert (figures["easiest"], figures["hardest"]) == (str(np.argmax(ease)), str(np.argmin(ease)))
    recalls = [recall_with_feedback(values, labels, query, 4) for query in np.flatnonzero(labels == 1)]
    assert figures["classes"]["1"]["recall"][:4] == pytest.approx(np.mean(recalls, axis=0))
    assert figures["recall"][-1] == pytest.approx(1)


def test_steel_plates_agree_with_scikit_learn(shared_data):
    from sklearn.neighbors import KNeighborsClassifier

    data = np.load(shared_data / "steel_plates_zscore.npz")
    expected = KNeighborsClassifier(1).fit(data["X"], data["labels"]).predict(None) == data["labels"]
    raw = np.load(shared_data / "steel_plates.npz")["X"]
    summary = compare(raw, data["labels"], scale="standard", trials=10)
    assert summary["groups"]["all"]["accuracy"] == pytest.approx(expected.mean())


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_each_combination_is_measured_in_the_space_that_groups_would_give(metric):
    table = corners()
    summary = compare(table, "kind", group=GROUPS, metric=metric)
    assert list(summary["groups"]) == [*GROUPS, "all"]
    assert list(summary["combinations"]) == ["left+right", "left+noise", "right+noise"]
    raw = table[list("acd")].to_numpy()
    values = (raw - raw.mean(axis=0)) / raw.std(axis=0) * np.sqrt([1, 0.5, 0.5])
    expected = matches(values, np.arange(120) % 4, metric)[:, :20].mean()
    assert summary["combinations"]["left+noise"]["precision"] == pytest.approx(expected)
    assert summary["smallest_sufficient"] == ["left", "right"]


def test_many_groups_are_added_one_at_a_time():
    table = corners(400)
    table[list("efg")] = np.random.default_rng(1).normal(size=(400, 3))
    summary = compare(table, "kind", group={name: name for name in "abcdefg"}, trials=1)
    assert summary["smallest_sufficient"] == ["a", "b"]
    assert len(summary["combinations"]) == 6


@pytest.mark.parametrize(("lost", "won"), [(3, 0), (5, 0), (12, 4), (10, 10), (30, 45)])
def test_the_p_value_is_near_that_of_the_exact_sign_test(lost, won):
    before = np.array([True] * lost + [False] * won + [True] * 50)
    after = np.array([False] * lost + [True] * won + [True] * 50)
    exact = binomtest(lost, lost + won, alternative="greater").pvalue
    assert chance_of_loss(before, after, np.full(len(before), 7.0)) == pytest.approx(exact, abs=0.007)


def test_sampled_figures_cover_the_truth_and_keep_a_rare_class(monkeypatch):
    monkeypatch.setattr("bigclust.retrieval.comparison.POOL_ROWS", 200)
    monkeypatch.setattr("bigclust.retrieval.comparison._QUERIES_PER_READ", 150)
    labels = np.repeat([0, 1, 2], [900, 595, 5])
    values = (np.random.default_rng(0).normal(size=(1500, 3)) + labels[:, None]).astype("f4")
    match = matches(values, labels)
    truths, covered = {"accuracy": match[:, 0].mean(), "precision": match[:, :20].mean()}, 0
    for seed in range(10):
        summary = compare(values, labels, queries=200, trials=1, seed=seed)
        own = summary["groups"]["all"]
        covered += sum(abs(own[name] - truth) <= own["errors"][name] < 0.07 for name, truth in truths.items())
    assert covered >= 17
    assert own["classes"]["2"]["precision"] == pytest.approx(match[-5:, :20].mean())
    assert any("estimated from" in note for note in summary["notes"])


def test_blocks_change_neither_the_sample_nor_the_figures(monkeypatch, stored):
    monkeypatch.setattr("bigclust.retrieval.comparison.POOL_ROWS", 60)
    values, labels = corners(400)[list("abcd")].to_numpy("f4"), np.arange(400) % 4
    whole = compare(values, labels, queries=50)
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 512)
    assert compare(stored(values, (37, 4)), labels, queries=50)["groups"] == whole["groups"]


def test_unlabelled_and_incomplete_rows_take_no_part(small_blocks):
    table = corners(300)
    values, kinds = table[list("abcd")].to_numpy("f4", copy=True), table.kind.to_numpy(object, copy=True)
    kinds[:140], kinds[-1], values[150, 2] = None, "alone", np.nan
    summary, kept = compare(values, kinds), np.setdiff1d(np.arange(140, 300), 150)
    assert (summary["rows_labelled"], summary["rows_skipped"]) == (159, 1)
    assert summary["groups"]["all"] == compare(values[kept], kinds[kept])["groups"]["all"]
    alone = summary["groups"]["all"]["classes"]["alone"]
    assert (alone["accuracy"], alone["average_precision"]) == (0, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "kind"}, "needs known classes"),
        ({"truth": np.array(["x"] * 120), "drop": "kind"}, "1 class"),
        ({"truth": np.arange(120), "drop": "kind"}, "one of them with 2 rows"),
        ({"truth": "kind", "group": {"all": "a", "b": "b"}}, "called 'all'"),
        ({"truth": "kind", "queries": 10**6}, "limit is 100,000"),
        ({"truth": "kind", "overwrite": True}, "without -o"),
    ],
)
def test_refusals_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        compare(corners(), **options)


def test_the_command_writes_plots_in_which_names_stay_text(command, tmp_path):
    names = ["$\\frac{x$", "_hidden", "<script>&", "傷"]
    corners(names=names).to_csv(path := tmp_path / "t.csv", index=False)
    arguments = ["compare", path, "--truth", "kind", "--group", "place=a,b", "--group", "noise=c,d"]
    shown = command(*arguments, "-o", out := tmp_path / "out").stdout
    assert "than all: place." in shown and all(name in shown for name in names)
    summary = json.loads((out / "summary.json").read_text())
    assert summary["groups"]["place"]["accuracy"] == 1 and summary["groups"]["noise"]["accuracy"] < 0.5
    hardest = summary["groups"]["noise"]["hardest"]
    for file in ("precision_recall.svg", "feedback.svg"):
        texts = list(ElementTree.parse(out / file).getroot().itertext())
        assert all(any(text.startswith(name) for text in texts) for name in names)
        assert f"{hardest} (hardest)" in texts
    with pytest.raises(InputError, match="--overwrite"):
        compare(path, "kind", out=out)


def test_copies_of_a_query_do_not_count_as_finds(small_blocks):
    values, labels = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100) % 2
    classes = in_memory(np.concatenate([[-1], labels[1:], labels]))
    rows = Rows(in_memory(np.tile(values, (2, 1))), None, {"truth": classes})
    truth, duplicates = StoredLabels("truth", np.arange(2)), np.arange(200) % 100
    comparison = Comparison(rows, truth, {"a": range(3)}, None, 1, 0, duplicates)
    comparison.smallest_sufficient()
    assert comparison.duplicates_left_out == 99
    assert comparison.figures["a",].accuracy == pytest.approx(matches(values, labels)[:, 0].mean())
