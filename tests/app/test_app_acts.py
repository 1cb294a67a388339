"""Acts are on disk when the server answers, and nobody's are lost."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import bigclust
from bigclust.app.session import Session
from bigclust.classes.labels import Act


def labels_of(run):
    return bigclust.export(run)["label"].dropna().to_dict()


def names_in(state):
    return [each["name"] for each in state["classes"]]


def test_each_kind_of_act_reaches_the_export(client, run):
    clusters = bigclust.export(run)["cluster"]
    stray, corrected = map(int, clusters.index[clusters == 0][-2:])
    client.ask("act", kind="name", groups=[{"family": 0}, {"family": 1}], name="scale")
    client.ask("act", kind="name", groups=[part := {"family": 2, "parts": 2, "part": 1}], name="dent")
    client.label([corrected, stray], "blister", by="night shift")
    client.ask("act", kind="exclude", rows=[stray])
    client.ask("act", kind="serious", **{"class": "dent"})
    state = client.ask("act", kind="rename", name="slag", **{"class": "scale"})["state"]
    assert names_in(state) == ["slag", "dent", "blister"]  # so each keeps its key
    assert [each["is_serious"] for each in state["classes"]] == [False, True, False]
    table = bigclust.export(run)
    assert labels_of(run) == {corrected: "blister"}
    assert set(table["predicted_class"][clusters.isin([0, 1])].drop([stray, corrected])) == {"slag"}
    assert set(table["predicted_class"][client.all_rows(group=part)]) == {"dent"}
    assert client.ask("decisions", rows=[stray])[0]["is_excluded"]
    line = client.ask("history", number=3)[0]
    assert (line["text"], line["by"], line["source"]) == (
        "Labelled 2 rows 'blister'",
        "night shift",
        "review app",
    )
    assert abs(pd.Timestamp(line["time"]) - pd.Timestamp.now("UTC")) < pd.Timedelta("1h")
    merged = client.ask("act", kind="rename", name="slag", **{"class": "blister"})
    assert names_in(merged["state"]) == ["slag", "dent"]


def test_undo_and_redo_touch_only_their_act(client, run):
    first = client.label([1, 2], "dent")["numbers"]
    client.label([2, 3], "hole")
    for _ in range(2):
        assert client.ask("act", kind="undo", numbers=first)["text"] == "Undone: Labelled 2 rows 'dent'"
        assert "undone already" in client.refusal("act", kind="undo", numbers=first)
        assert labels_of(run) == {2: "hole", 3: "hole"}
        assert client.ask("act", kind="redo", numbers=first)["text"] == "Redone: Labelled 2 rows 'dent'"
        assert labels_of(run) == {1: "dent", 2: "hole", 3: "hole"}


def test_two_servers_and_label_beside_them_keep_each_others_acts(serve, run, defects):
    one, other = serve(run), serve(run)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: (one, other)[row % 2].label([row], "ab"[row % 2]), range(10, 22)))
    bigclust.label(run, pd.DataFrame({"defect": [defects["defect"][30]], "label": ["c"]}))
    one.ask("act", kind="serious", **{"class": "c"})
    other.ask("act", kind="serious", **{"class": "a"})
    assert labels_of(run) == {row: "ab"[row % 2] for row in range(10, 22)} | {30: "c"}
    assert {each["name"] for each in one.ask("state")["classes"] if each["is_serious"]} == {"a", "c"}


def test_an_act_is_made_from_what_was_written_while_it_waited_for_the_lock(serve, run, monkeypatch):
    one, other = serve(run), serve(run)
    one.name(0, "a"), one.name(1, "b")
    catch_up = one.session.catch_up

    def overtaken():
        catch_up()
        other.ask("act", kind="serious", **{"class": "a"})

    monkeypatch.setattr(one.session, "catch_up", overtaken)
    state = one.ask("act", kind="serious", **{"class": "b"})["state"]
    assert [each["is_serious"] for each in state["classes"]] == [True, True]


def test_confirming_an_old_guess_replaces_no_correction(client, run):
    client.name(0, "dent")
    client.label([1], "hole")
    client.ask("act", kind="exclude", rows=[2])
    assert client.ask("act", kind="confirm", rows=[1, 2, 3], labels=["dent"] * 3)["rows"] == [3]
    assert "another label by now" in client.refusal("act", kind="confirm", rows=[1], labels=["dent"])
    client.ask("act", kind="rename", name="pit", **{"class": "dent"})
    assert "no class 'dent'" in client.refusal("act", kind="confirm", rows=[4], labels=["dent"])
    client.ask("act", kind="confirm", rows=[2], labels=["pit"])
    assert labels_of(run) == {1: "hole", 2: "pit", 3: "pit"}


@pytest.mark.slow
def test_labels_that_another_folder_hands_over_meanwhile_stay_in_the_classifier(run, defects, tmp_path):
    bigclust.predict(run, defects[300:], night := tmp_path / "night")
    given = defects[300:360]
    bigclust.label(night, given[["defect"]].assign(label=["abc"[row % 3] for row in given.index]))
    with Session(run) as session:
        bigclust.label(run, night)
        session.append(lambda _: [Act.label_rows([3], "a")], None)
        assert sorted(session.run.classes) == ["a", "b", "c"]
    assert list(bigclust.export(run)["predicted_class"][600:606]) == list("abcabc")


def test_the_classes_the_accuracy_and_the_queues_follow_the_labels(serve, run):
    client = serve(run, learns=True)
    rows = [card["row"] for card in client.ask("queue", purpose="teach")["cards"]]
    client.ask("act", kind="label", rows=rows, labels=["abc"[row % 3] for row in rows])
    client.ask("act", kind="serious", **{"class": "c"})
    state, counts = client.learnt(), bigclust.export(run)["predicted_class"].value_counts()
    assert {each["name"]: each["predicted"] for each in state["classes"]} == dict(counts.drop("unknown"))
    assert state["accuracy"]["rows"] == len(rows)
    assert state["accuracy"]["accuracy"] > 0.9
    for purpose in ("teach", "doubt", "serious", "audit"):
        assert not {card["row"] for card in client.ask("queue", purpose=purpose)["cards"]} & set(rows)
    assert {card["row"] % 3 for card in client.ask("queue", purpose="serious")["cards"]} == {2}


def test_the_report_catches_up_at_the_end_even_with_an_earlier_sessions_acts(run):
    Session(run).append(lambda _: [Act.name_cluster(0, "blister")], None)
    assert "blister" not in (run / "report.html").read_text()
    with Session(run):
        pass
    assert "blister" in (run / "report.html").read_text()


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ({"kind": "label", "rows": [900], "labels": ["a"]}, "no row 900"),
        ({"kind": "label", "rows": [1.5], "labels": ["a"]}, "Reload"),
        ({"kind": "label", "rows": [1, 2], "labels": ["a"]}, "one label for each row"),
        ({"kind": "label", "rows": [1], "labels": [" "]}, "cannot be called"),
        ({"kind": "label", "rows": [1], "labels": ["a" * 201]}, "200 characters"),
        ({"kind": "name", "groups": [{"family": 0}, {"family": 3}], "name": "a"}, "no such cluster"),
        ({"kind": "rename", "class": "a", "name": "b"}, "no class 'a'"),
        ({"kind": "undo", "numbers": [0]}, "no act 0"),
        ({"kind": "exclude"}, "Nothing is selected"),
    ],
)
def test_a_bad_act_is_refused_whole(serve, long_run, sent, cause):
    assert cause in serve(long_run).refusal("act", **sent)
    assert not (long_run / "labels.json").exists()


@pytest.mark.slow
def test_a_folder_that_was_overwritten_takes_no_label(client, run, defects):
    bigclust.run(defects[300:], run, 2, id="defect", indices="davies_bouldin", overwrite=True)
    assert "another run" in client.refusal("act", kind="label", rows=[1], labels=["a"])
    assert "another run" in client.refusal("state")


@pytest.mark.slow
@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_the_command_keeps_what_it_answered_however_it_ends(run, client_at, end):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "bigclust", "review", run, "--port", str(port), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = client_at(server.stdout.readline().split()[-1])
            assert client.parts.netloc == f"127.0.0.1:{port}"
            client.label([1, 800], "dent")
        finally:
            server.send_signal(end)
    assert labels_of(run) == {1: "dent", 800: "dent"}
    if end != signal.SIGKILL:
        assert server.returncode == 0
        assert json.loads((run / "summary.json").read_text())["n_acts"] == 1
