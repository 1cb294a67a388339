"""What the page and the text say. test_in_a_browser.py holds how the page looks and behaves."""

import html
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracles import blobs
from PIL import Image

import bigclust
from bigclust.causes.sample import SampleContext
from bigclust.classes.summary import Trait
from bigclust.images.descriptors import COLUMNS
from bigclust.report import findings, plots, screen, text
from bigclust.report.traits import PlainTrait, plain_traits
from bigclust.selection.summary import Separation
from bigclust.validity.score import Score


def card(page, anchor):
    return re.search(rf'<article class="card" id="{anchor}".*?</article>', page, re.DOTALL)[0]


def test_users_text_stays_text_nothing_is_fetched_and_every_link_leads_somewhere(awkward, names):
    page = awkward[1].read_text()
    assert names[0] not in page
    assert page.count(html.escape(names[0])) > 36
    assert names[1] in page and names[3] in page
    targets = re.findall(r'(?:src|href)="(.*?)"', page[: page.rindex("<script>")])
    assert all(target.startswith(("data:", "#")) for target in targets)
    assert {target[1:] for target in targets if target[0] == "#"} <= set(re.findall(r' id="(.*?)"', page))


def test_it_leads_with_the_kinds_and_ends_with_trust(awkward, names):
    summary, page = awkward[0], awkward[1].read_text()
    sections = re.findall(r'<section id="(\w+)"', page)
    assert sections == [
        "findings",
        "kinds",
        "classes",
        "causes",
        "serious",
        "places",
        "map",
        "trust",
        "notes",
    ]
    serious = next(line.cluster for line in summary.clusters if line.class_ == names[3])
    assert re.search(r'id="cluster-(\d+)"', page)[1] == str(serious)
    face = card(page, f"cluster-{serious}").split("<details>")[0]
    assert f'<small class="grave"><bdi class="typed">{names[3]}' in face
    assert all(part in face for part in ("data:image/jpeg", "Rows over time", f"Goes with tool {names[3]}"))
    assert all("data:image/jpeg" in card(page, f"class-{at}") for at in range(4))
    assert page.count("<b>Majority vote</b>") == 1 and ">Majority vote<td" not in page


def test_a_prediction_gets_the_same_page_with_what_is_new(awkward, tmp_path):
    _, page, frame = awkward
    frame = frame.drop(columns="class").assign(length_mm=frame["length_mm"] + 90 * (frame.index % 4 == 0))
    frame.loc[::4, "tool"] = "fifth"
    summary = bigclust.predict(page.parent, frame, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert {"kinds", "causes", "new", "map"} <= set(re.findall(r'<section id="(\w+)"', page))
    new = card(page, f"new-group-{summary.new_groups[0].new_group}")
    assert "high length" in new and "Goes with tool fifth" in new
    assert repr(summary).startswith("180 rows fall into") and "New group" in repr(summary)
    assert sum(len(line) // 101 + 1 for line in repr(summary).splitlines()) <= 24


def test_a_runs_text_fits_a_screen_and_begins_with_what_was_found(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    values = np.random.default_rng(0).normal(size=(400, 3))
    lines = repr(bigclust.run(values, tmp_path, range(20, 30))).splitlines()
    assert lines[0].startswith("Found ") and lines[lines.index("") + 1].split()[:2] == ["cluster", "rows"]
    assert sum(len(line) // 101 + 1 for line in lines) <= 24


def test_long_notes_are_cut_to_a_line_each(awkward, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    notes = ["A short note.", *["裂纹 " * 90] * 6]
    lines = text.of_run(replace(awkward[0], notes=notes), "my run").splitlines()
    assert sum((len(line) + line.count("裂") + line.count("纹") - 1) // 80 + 1 or 1 for line in lines) <= 28
    assert sum(line.startswith("裂纹") for line in lines) == 6  # None is dropped, even to fit.
    assert "Report, with the notes in full: my run/report.html" in " ".join(lines)
    assert notes[0] in lines and any(line.startswith("裂纹") and line.endswith("…") for line in lines)


def test_routine_notes_give_way_to_the_columns_and_unused_labels_are_pointed_out(tmp_path):
    values, classes = blobs(20)
    frame = pd.DataFrame({"a": np.exp(values[:, 0] / 4), "b": values[:, 1], "camera": classes % 2})
    frame = frame.assign(seen=pd.Timestamp("2030-01-01"), operator_label="pit")
    frame.loc[3, "b"] = np.nan
    summary = bigclust.run(frame, tmp_path, indices="davies_bouldin")
    lines = repr(summary).splitlines()
    assert len(summary.notes) > 3 and "Features: a, b." in lines
    assert [note for note in summary.notes if "set aside" in note] == text.unusual(summary.notes) != []
    assert "--truth operator_label." in lines[1]


def test_a_column_of_numbers_that_is_set_aside_by_its_values_is_named_with_the_remedy(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(random.normal(size=(800, 1)), 0.2, (800, 3)), columns=[*"abc"])
    frame["wear"] = random.uniform(size=800)
    shown = repr(bigclust.run(frame, tmp_path, indices="davies_bouldin"))
    assert "Not clustered, as" in shown and "'wear'" in shown and "--features overrules" in shown


def test_the_names_of_the_columns_give_way_before_a_cluster_does(awkward):
    room = 24 - screen.height(text.of_run(replace(awkward[0], notes=[]), "out"))
    shown = text.of_run(replace(awkward[0], notes=["A note."] * (room + 1)), "out")
    assert screen.height(shown) == 24 and "Features: " in shown and "Other columns: " not in shown


def test_the_text_offers_the_app_and_four_indices(tmp_path):
    shown = text.of_run(bigclust.run(blobs(20)[0], tmp_path, [3, 4]), "out/first")
    assert shown.count("Next: ") == 1 and "'bigclust review out/first', or" in shown
    assert re.search(r"k +inertia +davies_bouldin +dunn +c_index +isolation\n", shown)


def test_an_accuracy_says_how_few_rows_it_speaks_for(awkward):
    results = awkward[0].classification
    assert "speak for only" not in " ".join(awkward[0].findings)
    few = replace(results, held_out=replace(results.held_out, rows=10, coverage=0.02))
    said = " ".join(findings.of_run(replace(awkward[0], classification=few)))
    assert "of 10 held-out rows" in said and "They speak for only 2.0% of all rows" in said


def test_chinese_names_keep_a_tables_columns_straight():
    assert text.table(["class", "n"], [["裂纹", 1]], left=["class"]) == "class  n\n裂纹   1"


def test_every_descriptor_has_plain_words():
    for sign in (-1, 1):
        plain = plain_traits([Trait(column=name, centre=1, overall=0, deviations=sign) for name in COLUMNS])
        assert all(re.fullmatch("[a-z ]+", each.words) and not each.figures for each in plain)
    traits = [
        Trait(column=name, centre=9, overall=2, deviations=3) for name in ("area_mm2", "edges_row3_vertical")
    ]
    assert plain_traits(traits) == [
        PlainTrait("high area", "9 mm² (all: 2)"),
        PlainTrait("many vertical edges"),
    ]


def test_descriptors_of_one_thing_do_not_contradict_each_other():
    cells = {"edges_cell11_vertical": -2.1, "edges_cell33_vertical": 2.0, "edges_cell21_horizontal": 1.9}
    traits = [Trait(column=name, centre=1, overall=0, deviations=by) for name, by in cells.items()]
    assert [each.words for each in plain_traits(traits)] == ["few vertical edges", "many horizontal edges"]


def test_a_sole_cluster_stands_out_by_nothing(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=[*"abc"])
    result = bigclust.run(frame, tmp_path, indices="davies_bouldin")
    assert result.k == 1 and result.profiles[0].traits == [] and "stands out" not in repr(result)


@pytest.mark.parametrize(
    ("stabilities", "said"),
    [
        ((0.9, 0.9), "each. All are well apart."),
        ((0.9, 0.3), "each. All are well apart, but 1 may be due to chance."),
        ((0.5, 0.3), "each. None is stable"),
    ],
)
def test_gaps_alone_do_not_vouch_for_unstable_clusters(awkward, stabilities, said):
    apart = partial(Separation, separation=9.0, overlap=0.0)
    lines = [apart(cluster=at, nearest=1 - at, stability=each) for at, each in enumerate(stabilities)]
    assert said in findings.of_run(replace(awkward[0], separation=lines, has_structure=True))[0]


def test_the_size_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for count in (1500, 15_000):
        bigclust.run(blobs(count)[0], tmp_path / str(count), 4, indices="davies_bouldin")
        sizes.append((tmp_path / str(count) / "report.html").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]


@pytest.mark.parametrize("values", [[np.nan] * 3, [0, 0, 0], [1, 1 + 1e-15, np.nan], [1e-300, 2, 1e300]])
def test_any_scores_are_drawn_inside_their_plot(values):
    plot = plots.by_k([2, 3, 9], [Score(each, each, np.inf, "bounds") for each in values], 3)
    dots = np.array(re.findall(r"M(.*?),(.*?)h0", plot.strokes[-1]["d"]), float).reshape(-1, 2)
    assert len(dots) == np.isfinite(values).sum()
    assert ((dots > 0) & (dots < [plot.width, plot.height])).all()
    assert [text for _, text in plot.x.ticks()] == ["2", "4", "6", "8"]
    assert len({text for _, text in plot.y.ticks()}) == len(plot.y.ticks()) > 1


@pytest.mark.slow
def test_a_run_on_a_table_imports_no_dear_library(tmp_path):
    values, classes = blobs(20)
    pd.DataFrame({"a": values[:, 0], "b": values[:, 1], "kind": classes}).to_csv(tmp_path / "t.csv")
    code = """import sys, bigclust
assert bigclust.run("t.csv", "out", 4, truth="kind").classification.held_out.baselines.svm
print(*{"matplotlib", "xarray"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "\n"
    code = """import sys, pandas, bigclust
assert bigclust.predict("out", "t.csv", "next").classification.held_out.accuracy
print(*{"sklearn"} & set(sys.modules))
label = pandas.DataFrame({"cluster": [0], "label": ["dent"]})
assert bigclust.label("next", label).classification.held_out.baselines.svm"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "\n"


@pytest.mark.parametrize(
    "options",
    [{"method": "ward"}, {"method": "ward", "exact": False}, {"method": "single"}, {"method": "auto"}],
    ids=str,
)
def test_the_dendrogram_has_each_clusters_number_colour_and_size(tmp_path, options):
    sizes = [500, 400, 300, 200]
    values = np.repeat([0, 100, 10, 112], sizes)[:, None] + np.random.default_rng(0).random((1400, 2))
    bigclust.run(values, tmp_path, 4, indices="davies_bouldin", **options)
    page = (tmp_path / "report.html").read_text()
    tree = re.search(r'aria-label="Dendrogram">.*?</svg>', page, re.DOTALL)[0]
    order = [int(number) for number in re.findall(r'href="#cluster-(\d)"', tree)]
    assert {frozenset(order[:2]), frozenset(order[2:])} == {frozenset({0, 2}), frozenset({1, 3})}
    assert re.findall(r"(\d+) rows", tree) == [str(sizes[cluster]) for cluster in order]
    assert all(f'stroke="{plots.colour(cluster)}" stroke-width' in tree for cluster in order)


def test_pictures_stay_when_the_images_are_gone(tmp_path):
    random = np.random.default_rng(0)
    (tmp_path / "images").mkdir()
    for number in range(6):
        Image.fromarray(random.integers(0, 40 * number + 9, (32, 32), "u1")).save(
            tmp_path / f"images/{number}.png"
        )
    bigclust.run(tmp_path / "images", out := tmp_path / "out", 1, indices="davies_bouldin")
    pictures = set(re.findall(r'"data:image/jpeg.*?"', (out / "report.html").read_text()))
    assert len(pictures) == 6
    shutil.rmtree(tmp_path / "images")
    bigclust.label(out, pd.DataFrame({"path": ["0.png"], "label": ["dark"]}))
    assert set(re.findall(r'"data:image/jpeg.*?"', (out / "report.html").read_text())) == pictures


@pytest.mark.slow
def test_each_of_300_clusters_has_a_picture(awkward, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 3)), columns=["a", "b", "c"])
    frame["picture"] = [
        str(shutil.copy(awkward[2]["picture"][0], tmp_path / f"{row}.png")) for row in range(1500)
    ]
    bigclust.run(frame, tmp_path / "out", 300, image="picture", indices="davies_bouldin")
    page = (tmp_path / "out/report.html").read_text()
    assert all("data:image/jpeg" in card(page, f"cluster-{at}").split("<details>")[0] for at in range(300))


def test_a_column_of_ids_is_missed_among_the_causes_only_if_it_was_named(tmp_path, monkeypatch):
    monkeypatch.setattr("bigclust.causes.sample.MOST_VALUES", 10)
    with_small_sample = partial(SampleContext, budget=50)
    monkeypatch.setattr("bigclust.runs.contents.last_read.SampleContext", with_small_sample)
    values, _ = blobs(20)
    table = pd.DataFrame({"a": values[:, 0], "b": values[:, 1], "code": [f"c{n}" for n in range(80)]})
    for name, options in {"plain": {}, "named": {"by": "code"}}.items():
        summary = bigclust.run(table, tmp_path / name, 4, indices="davies_bouldin", **options)
        assert ("No causes were sought in 'code'" in str(summary)) == bool(options)
