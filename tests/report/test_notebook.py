"""Results as a notebook shows them, and as DataFrames."""

import html
from dataclasses import replace

import pandas as pd
import pytest
from oracles import blobs

import bigclust
from bigclust.report.notebook import html_of


def test_a_run_shows_its_kinds_with_pictures_trends_and_causes(awkward, names):
    shown = awkward[0].shown_as("", awkward[1].parent)._repr_html_()
    assert names[0] not in shown and html.escape(names[0]) in shown and "<script" not in shown
    assert shown.count('aria-label="Rows over time"') == 4
    assert "data:image/jpeg" in shown and "goes with tool" in shown


def test_a_run_whose_folder_is_gone_shows_without_pictures(awkward, tmp_path):
    shown = replace(awkward[0]).shown_as("", tmp_path / "gone")._repr_html_()
    assert "goes with tool" in shown and "data:image" not in shown


def test_notes_remarks_and_the_folder_stay_text(awkward, names):
    markup, folder = names[0], f'C:\\new "{names[0]}"'
    shown = replace(awkward[0], notes=[markup], remarks=[markup]).shown_as("", folder)._repr_html_()
    assert markup not in shown and shown.count(f"<li>{html.escape(markup)}</li>") == 2
    assert f"bigclust.export({folder!r})" in html.unescape(shown)


def test_a_run_as_frames(awkward, names):
    summary = awkward[0]
    clusters = summary.to_frame()
    assert clusters["size"].to_dict() == {line.cluster: line.size for line in summary.clusters}
    assert clusters["class"].iloc[0] == names[3] and clusters["cause"].iloc[0] == f"goes with tool {names[3]}"
    assert list(summary.to_frame("causes")["text"]) == [cause.text for cause in summary.causes]
    with pytest.raises(bigclust.InputError, match=r"no table 'k'.*'clusters'"):
        summary.to_frame("k")


def test_the_other_results_show_a_table_and_a_plot(names):
    values, classes = blobs(10)
    frame = pd.DataFrame({"a": values[:, 0], "b": values[:, 1], "kind": [names[each] for each in classes]})
    scored = bigclust.score(frame, labels="kind", indices="davies_bouldin")
    found = bigclust.search(frame, like=0, n=30, truth="kind")
    compared = bigclust.compare(frame, truth="kind", trials=2)
    for result in (scored, found, compared, bigclust.evaluate(values, frame["kind"], "davies_bouldin")):
        shown = html_of(result)
        assert names[0] not in shown and html.escape(names[0]) in shown
        assert "<table" in shown and ("<svg" in shown or "image/svg" in shown)
    assert all("Features (2): " in repr(result) for result in (scored, found, compared))
    assert scored.to_frame().loc["davies_bouldin", "value"] == scored.indices["davies_bouldin"].value
    assert list(found.to_frame()["row"]) == [hit["row"] for hit in found.results]
    assert compared.to_frame().loc["all", "accuracy"] == compared.groups["all"].accuracy
    swept = html_of(bigclust.sweep(values, [3, 4, 5], indices="davies_bouldin"))
    assert "Best k: 4" in swept and 'aria-label="Davies-Bouldin"' in swept
