import json
import math

import dask.array as da
import numpy as np
import oracles
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from oracles import blobs
from sklearn import metrics

import bigclust
from bigclust import evaluate
from bigclust.engine.crosstab import CrossTable
from bigclust.validity.agreement import rand_adjusted

SEVEN, HALVES = np.array([0, 2, 6, 9, 13, 14, 30.0])[:, None], [0, 0, 0, 1, 1, 1, 1]


def values_of(scores):
    return {name: score.value for name, score in scores.items()}


def on_a_line(points, labels, **options):
    return evaluate(np.array(points, float)[:, None], labels, **options)


def overlapping(rows, columns=3, k=4, seed=0):
    random = np.random.default_rng(seed)
    labels = np.sort(random.integers(k, size=rows))
    return 2 * random.normal(size=(k, columns))[labels] + random.normal(size=(rows, columns)), labels


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("chunk", range(1, 8))
def test_seven_points(monkeypatch, offset, chunk):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1)
    scores = evaluate(da.from_array(SEVEN + offset, chunk), HALVES, n_neighbors=1)
    expected = {"davies_bouldin": 0.6485943775, "dunn": 1 / 7, "c_index": 37 / 136, "isolation": 5 / 7}
    expected |= {"silhouette": 0.3846498907, "calinski_harabasz": 5.9500777336, "generalized_dunn": 83 / 81}
    assert values_of(scores) == pytest.approx(expected, abs=1e-10)
    assert {(s.kind, s.low == s.value == s.high) for s in scores.values()} == {("exact", True)}
    assert float(evaluate(SEVEN, HALVES, "isolation", n_neighbors=2)["isolation"]) == pytest.approx(6 / 7)


@given(
    rows=st.integers(20, 300),
    columns=st.integers(1, 20),
    k=st.integers(2, 12),
    kind=st.sampled_from(["f4", "f8", "ties", "cosine", "noise"]),
)
def test_exact_indices_equal_their_definitions(monkeypatch, rows, columns, k, kind):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 800 * columns)
    values, labels = overlapping(rows, columns + (kind == "cosine"), k, rows)
    labels = np.random.default_rng(0).permutation(labels) if kind == "noise" else labels
    values = values.round().astype("i2") if kind == "ties" else values.astype("f4" if kind == "f4" else "f8")
    metric = "cosine" if kind == "cosine" else "euclidean"
    expected = oracles.indices(values, labels, 5, metric)
    assume(np.isfinite(list(expected.values())).all() and expected["davies_bouldin"] < 1e9)
    assert values_of(evaluate(values, labels, n_neighbors=5, metric=metric)) == pytest.approx(
        expected, rel=1e-9, abs=1e-11
    )


@pytest.mark.parametrize("outlier", [0, 1e12])
def test_the_c_index_zooms_in_when_a_bin_is_too_full(monkeypatch, outlier):
    values, labels = overlapping(900)
    values[0] += outlier
    monkeypatch.setattr("bigclust.validity.c_index._MOST_ENTRIES", 64)
    assert float(evaluate(values, labels, "c_index")["c_index"]) == pytest.approx(
        oracles.indices(values, labels)["c_index"], rel=1e-9, abs=1e-12
    )


def test_edge_cases_with_values():
    assert on_a_line([-1, 1, -5, 5], [0, 0, 1, 1])["davies_bouldin"].value == math.inf
    lone = values_of(on_a_line([0, 2, 10], [0, 0, 1], indices=["davies_bouldin", "dunn", "silhouette"]))
    assert lone == pytest.approx({"davies_bouldin": 1 / 9, "dunn": 4, "silhouette": 1.55 / 3})
    partly = on_a_line([0, 1, 10, 11, -50, 60], [0, 0, 1, 1, -1, -1])["silhouette"]
    assert partly.value == pytest.approx(0.8997493734)
    assert "4 of 6 rows" in partly.note
    assert on_a_line([0, 0, 0, 5], [0, 1, 1, 1], n_neighbors=1)["isolation"].value == 0


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("points", "labels", "defined"),
    [
        (range(6), [0] * 6, {"isolation"}),
        ([0.1] * 6, [0, 0, 0, 1, 1, 1], {"isolation"}),
        (range(6), range(6), {"isolation", "silhouette", "davies_bouldin"}),
    ],
)
def test_what_has_no_value_says_why(points, labels, defined, exact):
    scores = on_a_line(points, labels, n_neighbors=2, exact=exact)
    assert {name for name, score in scores.items() if score.kind != "undefined"} == defined
    assert all(
        math.isnan(score.value) and score.note for name, score in scores.items() if name not in defined
    )


@pytest.mark.parametrize(
    "names",
    [
        ["b", "a", "ä", ""],
        [70, 3, 10**12, -1],
        [0.0, 1.0, 2.0, np.nan],
        ["x", 2, "y", None],
        ["1", "2", "3", "-1"],
    ],
)
def test_labels_of_any_type(names, small_blocks):
    values, labels = overlapping(200)
    scores = evaluate(values, [names[label] for label in labels])
    assert values_of(scores) == pytest.approx(oracles.indices(values[labels < 3], labels[labels < 3]))
    assert scores.clusters["size"].to_dict() == {names[c]: (labels == c).sum() for c in range(3)}


def test_the_table_of_clusters():
    values, labels = overlapping(300)
    table, widths = evaluate(values, labels).clusters, metrics.silhouette_samples(values, labels)
    shares = (labels[oracles.neighbours(values, 10)] == labels[:, None]).mean(axis=1)
    means = np.array([values[labels == c].mean(axis=0) for c in range(4)])
    for c, line in table.iterrows():
        spread = np.linalg.norm(values[labels == c] - means[c], axis=1).mean()
        nearest = np.argsort(np.linalg.norm(means - means[c], axis=1))[1]
        expected = [
            (labels == c).sum(),
            spread,
            nearest,
            shares[labels == c].mean(),
            widths[labels == c].mean(),
        ]
        assert line.tolist() == pytest.approx(expected)


def test_thousands_of_clusters():
    values = np.random.default_rng(0).random((4500, 2))
    labels = np.minimum(np.arange(4500), 4200)
    labels[:600] //= 2
    scores = evaluate(values, labels, ["dunn", "silhouette", "davies_bouldin"])
    assert scores["silhouette"].value == pytest.approx(metrics.silhouette_score(values, labels), abs=1e-8)
    assert scores["davies_bouldin"].value == pytest.approx(
        metrics.davies_bouldin_score(values, labels), rel=1e-6
    )
    distances, same = metrics.pairwise_distances(values, metric="minkowski"), labels[:, None] == labels
    assert scores["dunn"].value == pytest.approx(distances[~same].min() / distances[same].max())


@given(
    st.lists(st.tuples(st.integers(0, 4), st.sampled_from(["a", "b", "c", None])), min_size=1, max_size=60)
)
def test_agreement_with_truth_is_as_in_scikit_learn(pairs):
    known = [pair for pair in pairs if pair[1]]
    assume(known)
    labels, truth = zip(*pairs, strict=True)
    scores = on_a_line(
        range(len(pairs)), labels, truth=truth, indices="majority_vote,adjusted_rand,normalized_mutual_info"
    )
    labels, truth = zip(*known, strict=True)
    expected = [metrics.cluster.contingency_matrix(truth, labels).max(axis=0).sum() / len(known)]
    expected += [
        metrics.adjusted_rand_score(truth, labels),
        metrics.normalized_mutual_info_score(truth, labels),
    ]
    assert list(values_of(scores).values()) == pytest.approx(expected, abs=1e-12)


def test_billions_of_rows_do_not_overflow_the_rand_index():
    assert rand_adjusted(CrossTable((np.arange(2), np.arange(2)), np.full(2, 3_000_000_000))) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_estimates_are_near_the_truth_and_as_narrow_as_promised(metric):
    values, labels = overlapping(12_000)
    widths = {"isolation": 0.01, "silhouette": 0.005, "c_index": 0.002}
    truth, guess = (evaluate(values, labels, widths, exact=exact, metric=metric) for exact in (True, False))
    for name, width in widths.items():
        assert guess[name].kind == "estimate"
        if (name, metric) == ("silhouette", "cosine"):  # every row is used, so only rounding is left
            assert 0 <= guess[name].high - guess[name].low <= 2 * width
            assert guess[name].value == pytest.approx(truth[name].value, abs=1e-12)
            continue
        assert 0 < guess[name].high - guess[name].low <= 2 * width
        assert abs(guess[name].value - truth[name].value) <= guess[name].high - guess[name].low
    finer = evaluate(values, labels, "isolation", exact=False, precision=0.004, metric=metric)["isolation"]
    assert finer.high - finer.low <= 0.008


def test_the_silhouettes_interval_allows_for_the_rows_that_were_not_met(monkeypatch):
    monkeypatch.setattr("bigclust.validity.silhouette._REFERENCES_PER_QUERY", 0.2)
    monkeypatch.setattr("bigclust.validity.silhouette._FLOOR_PER_QUERY", 0.03)
    values, labels = overlapping(3000)
    truth = evaluate(values, labels, "silhouette")["silhouette"].value
    scores = [
        evaluate(values, labels, "silhouette", exact=False, precision=0.1, random_state=seed)["silhouette"]
        for seed in range(40)
    ]
    assert " or more" in scores[0].note
    assert sum(score.low <= truth <= score.high for score in scores) >= 38
    assert abs(np.mean([score.value for score in scores]) - truth) < 0.01


def test_chunking_does_not_change_a_sample():
    values, labels = overlapping(70_000)
    results = [
        evaluate(data, labels, "isolation,c_index") for data in (values, da.from_array(values, (9_000, 2)))
    ]
    assert dict(results[0]) == dict(results[1])


def test_tiny_clusters_get_their_own_figures():
    random, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [99_990, 5, 5])
    values = random.normal(size=(100_000, 2)) + np.array([[0, 0], [40, 0], [0, 60]])[labels]
    scores = evaluate(values, labels)
    assert [scores[name].kind for name in ("isolation", "silhouette", "c_index", "dunn")] == [
        *["estimate"] * 3,
        "exact",
    ]
    assert scores.clusters["isolation"].tolist() == pytest.approx([1, 0.4, 0.4])
    assert scores.clusters["silhouette"].min() > 0.9


@pytest.mark.parametrize("starved", ["memory", "pairs", "both"])
@given(
    rows=st.integers(300, 900),
    columns=st.integers(1, 12),
    apart=st.sampled_from([0, 1, 5]),
    by_centres=st.booleans(),
)
def test_dunn_bounds_hold_the_truth_and_exact_finds_it(
    monkeypatch, starved, rows, columns, apart, by_centres
):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 3000 * columns)
    if starved != "pairs":
        monkeypatch.setattr("bigclust.validity.dunn.GATHERED_WHOLE", 0)
        monkeypatch.setattr("bigclust.validity.dunn._SOME_ROWS_BYTES", 800 * columns)
    if starved != "memory":
        monkeypatch.setattr("bigclust.validity.dunn._BUDGET", 1e4)
    values, labels = overlapping(rows, columns, 3, rows)
    values = (values + 2 * apart * labels[:, None]).astype("f4")
    labels = bigclust.KMeans(3).fit_predict(values) if by_centres else labels
    distances, same = oracles.cdist(values, values), labels[:, None] == labels
    truth = distances[~same].min() / distances[same].max()
    score = evaluate(values, labels, "dunn", exact=False)["dunn"]
    assert score.low * (1 - 1e-12) <= truth <= score.high * (1 + 1e-12)
    if rows % 4 == 0:
        assert evaluate(values, labels, "dunn", exact=True)["dunn"].value == pytest.approx(truth, rel=1e-12)


def test_dunn_is_exact_where_most_rows_are_never_gathered(monkeypatch):
    values, _ = blobs(50_000)
    values += 10 * (values > 5)
    labels = (values > 10) @ [2, 1]
    whole = evaluate(values, labels, "dunn")["dunn"]
    monkeypatch.setattr("bigclust.validity.dunn.GATHERED_WHOLE", 0)
    monkeypatch.setattr("bigclust.validity.dunn._SOME_ROWS_BYTES", 200_000)
    assert whole.kind == "exact"
    assert evaluate(values, labels, "dunn")["dunn"] == whole


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [0, 1]}, r"\(7,\)"),
        ({"labels": [-1] * 7}, "nothing to score"),
        ({"indices": "dun"}, "davies_bouldin"),
        ({"indices": "adjusted_rand"}, "truth"),
        ({"precision": {"dunn": 0.1}}, "dunn"),
        ({"n_neighbors": 0}, "n_neighbors"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(bigclust.InputError, match=message):
        evaluate(SEVEN, **{"labels": HALVES} | options)


def test_exact_values_match_other_programs(shared_data):
    for name, reference in json.loads((shared_data / "reference.json").read_text())["sets"].items():
        data = np.load(shared_data / reference["file"])
        for partition, known in reference["partitions"].items():
            column, _, first = partition.partition("_first_")
            rows, isolation = slice(int(first) if first else None), known.pop("isolation_k10", None)
            by_cluster = known.pop("silhouette_cluster_mean", None)
            scores = evaluate(
                data["X"][rows], data[column][rows], [*known, *["isolation"] * bool(isolation)], exact=True
            )
            for index, expected in known.items():
                assert scores[index].value == pytest.approx(expected["value"], rel=1e-9), (
                    name,
                    partition,
                    index,
                )
            if isolation:
                low, high = (isolation.get(end, isolation["value"]) for end in ("tie_min", "tie_max"))
                assert low - 1e-12 <= scores["isolation"].value <= high + 1e-12, (name, partition)
            if by_cluster:
                assert scores.clusters["silhouette"].mean() == pytest.approx(by_cluster["value"], abs=1e-9)
