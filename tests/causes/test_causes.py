"""Planted causes are found and named once, and chance gives none."""

import re

import numpy as np
import pandas as pd
import pytest
from planted import START, causes_of, sample_of, statistic_of, strip, thinned, wafers, with_marks
from scipy import stats
from threadpoolctl import threadpool_limits

from bigclust.causes.context import Context
from bigclust.causes.effects import Contrast, Groups, log_likelihood_ratio
from bigclust.causes.find import find_causes, find_causes_of_new_groups
from bigclust.causes.sample import ContextSample, sampling_rates
from bigclust.causes.scan import best_runs
from bigclust.causes.summary import Causes
from bigclust.data.block import Block
from bigclust.records import parse, plain

ROLES = {"time": "seen", "position": ("along", "across"), "by": ("coil", "line", "camera")}


@pytest.fixture(scope="module")
def planted():
    frame = strip()
    frame = thinned(frame, 0, frame["line"] == "B", 4)
    frame = thinned(frame, 1, frame["camera"] == 3, 6)
    frame = thinned(frame, 2, ~frame["seen"].dt.hour.between(6, 21), 5)
    frame = thinned(frame, 3, frame["seen"].dt.day.between(10, 13), 9)
    dirty = frame[frame["coil"] % 40 == 7].groupby("coil").sample(60, replace=True, random_state=0)
    places = np.random.default_rng(0).uniform(0, [900, 1200], (len(dirty), 2))
    dirty = dirty.assign(kind=4, along=places[:, 0], across=places[:, 1], camera=places[:, 1] // 300 + 1)
    frame = pd.concat([frame, dirty], ignore_index=True)
    frame, coils = with_marks(frame, 5, 3.142, marks=200)
    return frame, coils


@pytest.mark.parametrize("roles", [ROLES, {"time": "seen"}], ids=["named", "unnamed"])
def test_each_planted_cause_is_found_once(planted, roles):
    frame, coils = planted
    causes = causes_of(frame, **roles)
    found = {(cause.cluster, cause.kind): cause for cause in causes}
    assert len(found) == len(causes)
    assert set(found) == {
        (0, "value"),
        (1, "value"),
        (2, "time"),
        (3, "time"),
        (4, "value"),
        (5, "value"),
        (5, "period"),
    }
    assert (found[0, "value"].column, found[0, "value"].values_) == ("line", ["B"])
    assert (found[1, "value"].column, found[1, "value"].values_) == ("camera", ["3"])
    assert [pattern.column for pattern in found[1, "value"].also] == ["across"]
    assert (found[2, "time"].start, found[2, "time"].end) == ("22:00", "06:00")
    burst = found[3, "time"]
    assert (burst.shape, burst.start[:10]) == ("burst", "2030-04-10")
    assert abs(pd.Timestamp(burst.end) - START - pd.Timedelta(days=13)) < pd.Timedelta(hours=6)
    assert set(found[4, "value"].values_) == {str(coil) for coil in frame["coil"] if coil % 40 == 7}
    assert found[5, "period"].period == pytest.approx(3.142, rel=1e-3)
    assert coils <= set(found[5, "period"].values_)
    assert [cause.effect for cause in causes] == sorted((cause.effect for cause in causes), reverse=True)
    assert all(cause.interval[0] < cause.effect <= cause.interval[1] for cause in causes)


def test_columns_that_name_the_kinds_or_are_mostly_blank_hide_no_cause(planted):
    frame, random = planted[0], np.random.default_rng(0)
    codes = (2 * frame["kind"] + (random.random(len(frame)) < 0.05)).astype(str)
    remarks = np.where(random.random(len(frame)) < 0.01, random.integers(30, size=len(frame)).astype(str), "")
    causes = causes_of(frame.assign(code=codes, remark=remarks.astype(object), old_label=codes), **ROLES)
    expected = {(cause.cluster, cause.column, cause.shape) for cause in causes_of(frame, **ROLES)}
    assert {(c.cluster, c.column, c.shape) for c in causes if c.column != "code"} == expected


def test_a_shuffled_context_gives_no_lead(planted):
    frame = planted[0]
    shuffled = (
        frame.assign(kind=np.random.default_rng(seed).permutation(frame["kind"])) for seed in range(10)
    )
    assert not any(causes_of(each, **ROLES) for each in shuffled)


@pytest.mark.parametrize("scatter", [0.5, 1.0])
def test_kinds_whose_rates_differ_by_coil_give_no_lead(scatter):
    assert not any(causes_of(strip(seed, scatter=scatter), **ROLES) for seed in range(6))


@pytest.mark.parametrize("count", [2, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("coils", "scatter", "dropped"),
    [
        *((coils, 0.8, []) for coils in (3, 8, 30)),
        (8, 0.8, ["seen"]),
        *((coils, 0.8, ["coil"]) for coils in (8, 20, 60)),
        (336, 1, ["coil"]),
        (8, 0.8, ["coil", "seen"]),
    ],
    ids=str,
)
def test_chance_differences_in_few_coils_or_in_unnamed_ones_seldom_give_a_lead(
    coils, scatter, dropped, count
):
    tables = (strip(seed, 800, coils, scatter).sort_values("seen") for seed in range(300, 300 + count))
    assert sum(bool(causes_of(table.drop(columns=dropped), **ROLES)) for table in tables) <= count // 15


@pytest.mark.parametrize("seeds", [range(300, 306), pytest.param(range(600, 660), marks=pytest.mark.slow)])
@pytest.mark.parametrize("kinds", [2, 3])
def test_few_kinds_in_few_unnamed_coils_seldom_give_a_lead(kinds, seeds):
    tables = (strip(seed, 800, 8, 0.8).sort_values("seen").drop(columns="coil") for seed in seeds)
    assert sum(bool(causes_of(table[table.kind < kinds], **ROLES)) for table in tables) <= len(seeds) // 30


@pytest.mark.parametrize("kinds", [2, 3])
@pytest.mark.parametrize("rows", [1500, pytest.param(40_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("shape", "days"), [("burst", range(10, 14)), ("rise", range(20, 29))])
def test_few_kinds_still_show_a_burst_and_a_step_without_coils(kinds, rows, shape, days):
    frame = strip(rows=rows, scatter=0.3).query("kind < @kinds").drop(columns="coil")
    causes = causes_of(thinned(frame, 0, frame["seen"].dt.day.isin(days), 5), **ROLES)
    assert [cause.shape for cause in causes if cause.cluster == 0] == [shape]


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [4, 8])
def test_small_differences_between_few_unnamed_coils_mostly_give_no_lead(kinds):
    tables = (strip(seed, 800, 8, 0.3).sort_values("seen").drop(columns="coil") for seed in range(20))
    assert sum(bool(causes_of(table[table.kind < kinds], **ROLES)) for table in tables) <= 3


@pytest.mark.slow
def test_a_daily_pattern_is_found_in_months_of_unnamed_coils():
    frame = strip(5, 3000, scatter=0.3).query("kind < 4").drop(columns="coil")
    frame["seen"] = START + (frame["seen"] - START) * (170 / 28)
    causes = causes_of(thinned(frame, 0, frame["seen"].dt.hour < 6, 3).sort_values("seen"), **ROLES)
    assert "daily" in [cause.shape for cause in causes if cause.cluster == 0]


@pytest.mark.slow
def test_naming_sixty_coils_does_not_hide_a_burst():
    def found(dropped):
        leads = (causes_of(table.drop(columns=dropped), **ROLES) for table in tables)
        return sum(any(cause.cluster == 0 for cause in causes) for causes in leads)

    tables = [strip(seed, 1500, 60, 0.3).query("kind < 4") for seed in range(10)]
    tables = [thinned(table, 0, table["seen"].dt.day.between(10, 13), 4) for table in tables]
    assert found([]) >= found(["coil"]) > len(tables) / 2


def test_hours_and_weekdays_that_were_seen_only_once_make_no_cycle():
    frame = strip(rows=800, coils=5).query("kind < 2")
    frame = thinned(frame, 0, frame["coil"].isin([70_001, 70_003]), 6).drop(columns="coil")
    assert not {"daily", "weekly"} & {cause.shape for cause in causes_of(frame, **ROLES)}


def test_the_leads_are_the_same_on_any_number_of_threads():
    frame = with_marks(strip(rows=300), 2, 2.513, coils=60, marks=250)[0]
    sample, found = sample_of(frame, **ROLES), []
    is_marked = np.where(sample.clusters == 2, 0, -1)
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            causes = find_causes(sample, is_marked, ["mark"]).causes
            found.append(causes + find_causes_of_new_groups(sample, is_marked))
    assert sum(cause.kind == "period" for cause in found[0]) == 3
    assert found[0] == found[1]


def test_a_bad_coil_among_few_is_still_named():
    frame = strip(rows=1000, coils=8)
    (cause,) = causes_of(thinned(frame, 0, frame["coil"] == 70_003, 4), **ROLES)
    assert (cause.cluster, cause.values_) == (0, ["70003"])


def test_three_coils_still_show_a_lane_and_a_bad_coil():
    frame = strip(rows=1500, coils=3).drop(columns=["camera", "line"])
    frame = thinned(frame, 0, frame["across"].between(400, 460), 20)
    frame = thinned(frame, 1, frame["coil"] == 70_001, 8)
    assert {(c.cluster, c.shape) for c in causes_of(frame, **ROLES)} == {(0, "lane"), (1, "batches")}


def test_one_hot_classes_are_no_causes_but_one_hot_lines_are():
    frame = strip(rows=400)
    frame = thinned(frame, 0, frame["line"] == "B", 9)
    classes = pd.get_dummies(frame["kind"], prefix="is", dtype=int)
    frame = pd.concat([pd.get_dummies(frame, columns=["line"], dtype=int), classes], axis=1)
    assert [(cause.cluster, cause.column) for cause in causes_of(frame, time="seen")] == [(0, "line_B")]


def test_causes_are_still_found_among_unnamed_coils():
    frame = strip(rows=1500, scatter=0.6).drop(columns="coil")
    frame = thinned(frame, 0, frame["seen"].dt.day.between(10, 13), 7)
    frame = thinned(frame, 1, frame["seen"].dt.hour < 8, 4)
    frame = thinned(frame, 2, frame["line"] == "B", 4)
    found = {(cause.cluster, cause.shape) for cause in causes_of(frame, **ROLES)}
    assert found == {(0, "burst"), (1, "daily"), (2, "values")}


@pytest.mark.parametrize("kinds", [2, 8])
@pytest.mark.parametrize("order", ["seen", "kind"])
def test_a_line_is_still_found_without_coils_or_times(kinds, order):
    frame = strip(rows=600, coils=60, scatter=0.3).query("kind < @kinds").sort_values(order)
    frame = thinned(frame, 0, frame["line"] == "B", 5).drop(columns=["coil", "seen"])
    assert [cause.values_ for cause in causes_of(frame) if cause.cluster == 0] == [["B"]]


def test_coils_that_fill_a_range_of_time_are_told_by_it():
    frame = strip(rows=3000, coils=48)
    is_night = ~frame["coil"].between(70_012, 70_043)
    frame["seen"] = START + pd.to_timedelta((frame["coil"] - 70_000 + frame["along"] / 900) / 2, "h")
    (cause,) = causes_of(thinned(frame, 0, is_night, 6), **ROLES)
    assert re.fullmatch(r"was commoner until 0(5:5|6:0)\d and from 2(1:5|2:0)\d, in 16 coils", cause.lead)
    assert set(cause.values_) == set(frame["coil"][is_night].astype(str))
    (cause,) = causes_of(thinned(frame, 0, frame["coil"] % 7 == 0, 6).drop(columns="line"), **ROLES)
    assert cause.lead.startswith("goes with 7 coils")


def test_two_bursts_do_not_hide_each_other():
    frame = strip(1, rows=1500, scatter=0.6)
    causes = causes_of(thinned(frame, 0, frame["seen"].dt.day.isin([5, 6, 20, 21]), 5), **ROLES)
    assert [(cause.cluster, cause.shape) for cause in causes] == [(0, "burst")] * 2


def test_a_strip_of_as_many_metres_as_millimetres_is_no_wafer():
    frame = wafers(rows=50).rename(columns={"x": "along_m", "y": "across_mm"})
    assert not Context.of(sample_of(frame, position=("along_m", "across_mm"))).is_part
    assert Context.of(sample_of(wafers(rows=50), position=("x", "y"))).is_part


def test_a_speed_is_no_place():
    frame = strip(rows=600).rename(columns={"along": "speed", "across": "heat_c"}).drop(columns="camera")
    sample = sample_of(thinned(frame, 0, frame["speed"] > 700, 30), by=("speed", "heat_c"))
    (cause,) = find_causes(sample).causes
    assert cause.lead.startswith("goes with speed from ") and cause.low == pytest.approx(700, abs=15)
    assert not Context.of(sample).plane


def test_numbers_that_nobody_named_are_places_only_by_their_names():
    names = ["Steel_Plate_Thickness", "strip_width_mm", "line_speed", "X_Minimum", "posCd", "metre_m"]
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 6)), columns=names).assign(kind=0)
    assert Context.of(sample_of(frame)).quantities == set(names[:3])


@pytest.mark.filterwarnings("error")
def test_flags_small_integers_and_infinities_in_the_context():
    frame = strip(rows=200, coils=20)
    frame = frame.assign(
        flag=frame["kind"] == 0, step=np.resize(np.int8([-100, 100]), len(frame)), far=np.inf
    )
    assert [(c.cluster, c.lead) for c in causes_of(frame, **ROLES)] == [(0, "goes with flag true")]


def test_strays_do_not_hide_a_set_of_coils():
    frame, coils = with_marks(strip(), 8, 2.2, coils=6)
    strays = frame[frame["kind"] == 0].groupby("coil").head(2).sort_values("coil").head(12).assign(kind=8)
    (cause,) = [c for c in causes_of(pd.concat([frame, strays]), **ROLES) if c.shape == "batches"]
    assert set(cause.values_) >= coils and len(cause.values_) < 9


def test_a_kind_that_half_the_coils_lack():
    frame = strip(coils=40)
    chosen = np.random.default_rng(0).choice(frame["coil"].unique(), 20, replace=False)
    causes = causes_of(thinned(frame, 0, frame["coil"].isin(chosen), 1e9), **ROLES)
    assert [(cause.cluster, set(cause.values_)) for cause in causes] == [(0, set(map(str, chosen)))]


def test_zones_on_wafers():
    found = {cause.cluster: cause for cause in causes_of(wafers(), position=("x", "y"))}
    assert {at: cause.shape for at, cause in found.items()} == {0: "rim", 1: "centre", 2: "ring", 3: "zone"}
    assert (found[2].low, found[2].high) == pytest.approx((80, 95), abs=2)
    assert found[3].low < 60 < found[3].high < 100 and -110 < found[3].across.low < -70 < found[3].across.high


def test_edges_and_lanes_follow_each_coils_width():
    frame = strip(rows=3000, coils=100)
    frame = thinned(frame, 0, (frame["across"] - 600).abs() > 550, 50)
    frame = thinned(frame, 1, frame["across"].between(400, 460), 30)
    frame["across"] *= np.array([1, 1.3, 1.6])[frame["coil"] // 3 % 3]
    causes = causes_of(frame, **ROLES)
    assert [(cause.cluster, cause.shape) for cause in causes] == [(0, "edges"), (1, "lane")]
    assert causes[1].others < 0.08


@pytest.mark.parametrize(
    ("shape", "days"), [("rise", range(20, 29)), ("fall", range(8)), ("weekly", [6, 13, 20, 27])]
)
def test_steps_and_weeks(shape, days):
    frame = strip()
    (cause,) = causes_of(thinned(frame, 0, frame["seen"].dt.day.isin(days), 10), **ROLES)
    assert cause.shape == shape
    assert (
        shape != "rise"
        or causes_of(thinned(frame, 0, frame["seen"].dt.day > 19, 1e9), **ROLES)[0].shape == "new"
    )
    assert shape != "weekly" or cause.start == cause.end == "Saturday"


def test_a_time_may_be_a_plain_number():
    frame = strip()
    frame["seen"] = (frame["seen"] - START) // pd.Timedelta(hours=1)
    (cause,) = causes_of(thinned(frame, 0, frame["seen"] >= 500, 10), **ROLES)
    assert (cause.kind, cause.shape, float(cause.start)) == ("time", "rise", pytest.approx(500, abs=6))


def test_two_rolls_and_a_slipping_strip():
    frame = with_marks(with_marks(strip(), 0, 1.885, seed=1)[0], 0, 4.4, noise=0.03, seed=2)[0]
    periods = sorted(cause.period for cause in causes_of(frame, **ROLES) if cause.kind == "period")
    assert periods == pytest.approx([1.885, 4.4], rel=0.002)


def test_the_period_is_not_a_multiple_when_few_marks_are_sampled():
    frame = with_marks(strip(), 8, 2.2, coils=14, marks=300)[0]
    for seed in range(3):
        periods = [c.period for c in causes_of(frame, budget=2500, seed=seed, **ROLES) if c.kind == "period"]
        assert periods == pytest.approx([2.2], rel=0.002)


def test_rounded_positions_are_no_period():
    frame = strip(coils=20)
    assert not causes_of(frame.assign(along=(frame["along"] / 2.5).round() * 2.5), **ROLES)


def test_classes_get_leads_of_their_own_and_those_of_one_cluster_come_last(planted):
    sample = sample_of(planted[0], **ROLES)
    first = find_causes(sample)
    on_line_a = planted[0]["line"].to_numpy()[sample.rows] == "A"
    classes = np.select(
        [sample.clusters == 0, (sample.clusters == 6) & on_line_a, sample.clusters == 7], [0, 1, -1], 2
    )
    found = find_causes(sample, classes, ["water", "stain", "rest"], earlier=first.causes)
    assert [cause for cause in found.causes if cause.cluster is not None] == first.causes
    assert [cause.values_ for cause in found.causes if cause.class_ == "stain"] == [["A"]]
    assert (found.causes[-1].class_, found.causes[-1].same_as_cluster) == ("water", 0)
    assert parse(Causes, plain(found)) == found
    assert plain(found.causes[-1]).keys() >= {"class", "kind", "column", "text", "values"}


def test_a_new_group_within_a_cluster_gets_its_own_leads(planted):
    sample = sample_of(planted[0], **ROLES)
    is_new = (sample.clusters == 6) & (planted[0]["line"].to_numpy()[sample.rows] == "C")
    (cause,) = find_causes_of_new_groups(sample, np.where(is_new, 0, -1))
    assert (cause.new_group, cause.cluster, cause.values_) == (0, None, ["C"])
    assert find_causes_of_new_groups(sample, np.full(len(is_new), -1)) == []


def test_the_sample_is_bounded_keeps_rare_clusters_and_does_not_depend_on_the_blocks(planted):
    frame = planted[0].copy()
    frame.loc[::400, "kind"] = 8
    statistic = statistic_of(frame, budget=1500, **ROLES)

    def in_blocks(size):
        spans = [(start, min(start + size, len(frame))) for start in range(0, len(frame), size)]
        parts = [statistic.measure(Block(a, b, np.zeros((b - a, 1)), {})) for a, b in spans]
        return statistic.finish(statistic.merge([statistic.merge(parts[:2]), *parts[2:]]))

    sample, other = in_blocks(700), ContextSample.from_bytes(in_blocks(4000).to_bytes())
    assert find_causes(sample) == find_causes(other)
    assert np.array_equal(sample.rows, other.rows) and len(sample.rows) < 1650
    assert set(np.flatnonzero(frame["kind"] == 8)) <= set(sample.rows)
    counted = sample.columns["line"].counted
    expected = pd.crosstab(frame["line"], frame["kind"]).loc[counted.names]
    assert np.array_equal(counted.table.dense(3, 9), expected)
    assert np.array_equal(counted.names[sample.columns["line"].values], frame["line"][sample.rows])
    for trend in find_causes(sample).timeline.trends:
        times = frame["seen"][frame["kind"] == trend.cluster].dt.floor("s")
        assert (pd.Timestamp(trend.first), pd.Timestamp(trend.last)) == (times.min(), times.max())
        assert sum(trend.counts) == pytest.approx(len(times), abs=20)


def test_shifts_are_on_the_local_clock(planted):
    frame = planted[0].assign(seen=planted[0]["seen"] - pd.Timedelta(hours=9))
    (cause,) = [c for c in causes_of(frame, time="seen", zones={"seen": "Asia/Tokyo"}) if c.cluster == 2]
    assert (cause.start, cause.end) == ("22:00", "06:00")


def test_gaps_constants_and_ids_in_the_context_do_no_harm():
    frame = strip(rows=400)
    frame = thinned(frame, 0, frame["line"] == "B", 9)
    frame.loc[::7, ["along", "seen"]] = np.nan
    frame.loc[5, "seen"] = pd.Timestamp("1970-01-01")
    frame = frame.assign(empty=np.nan, same="x", one=1, serial=frame.index.astype(str), never=pd.NaT)
    found = find_causes(sample_of(frame, **ROLES))
    assert [(cause.cluster, cause.values_) for cause in found.causes] == [(0, ["B"])]
    assert found.timeline.step == 86_400
    for rows in (1, 2, 30):
        assert not causes_of(frame.sample(rows, random_state=0), **ROLES)


def test_intervals_cover_the_effect_although_batches_differ():
    random, batches = np.random.default_rng(0), np.arange(200)
    covered = 0
    for _ in range(200):
        rates = random.gamma(2, 0.5, (2, 200)) * np.array([np.where(batches < 50, 30, 10), np.full(200, 20)])
        cells = np.repeat(np.arange(400), random.poisson(rates).ravel())
        groups = Groups(cells // 200, 2, np.ones(len(cells)))
        low, high = Contrast(groups, 0, (cells % 200 < 50).astype(float), [cells % 200]).interval()
        covered += low <= 1 - 0.5 / 0.75 <= high
    assert 180 <= covered <= 198


def test_parts_against_plain_oracles():
    random = np.random.default_rng(0)
    table = np.array([[30, 10], [25, 60]])
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert 2 * log_likelihood_ratio(*table.ravel()) == pytest.approx(expected)
    scores = random.normal(size=(50, 9))
    for wraps in (False, True):
        best = [
            max(np.roll(line, -a)[:n].sum() for a in range(9) for n in range(10 if wraps else 10 - a))
            for line in scores
        ]
        assert (scores * best_runs(scores, wraps)).sum(axis=1) == pytest.approx(best)
    sizes = random.integers(0, 900, 20)
    assert (sampling_rates(sizes, 3000) * sizes).sum() == pytest.approx(3000)
    assert (sampling_rates(sizes, sizes.sum()) == 1).all()


def test_lacking_a_rare_flag_is_no_lead():
    frame = strip()
    is_flagged = (frame["kind"] != 0) & (np.random.default_rng(0).random(len(frame)) < 0.1)
    assert not causes_of(frame.assign(flag=is_flagged.astype(int)), by=("flag",))
