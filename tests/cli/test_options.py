"""Each option of each command, and with each method, changes the result or is refused."""

import json
import shlex
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from PIL import Image

import bigclust
from bigclust.cli import main
from bigclust.deploy import connect
from bigclust.engine.executor import current_executor
from bigclust.methods import NAMES as METHODS

ROWS = 60
# @ is the folder of inputs. Of an option that is given twice, the last holds.
COMMANDS = {
    "run": "run @/{data} -o out -k 3 --indices davies_bouldin",
    "score": "score @/{data} --labels @/labels.npy --indices davies_bouldin",
    "predict": "predict run @/{data} -o out",
    "label": "label run @/{answers}",
    "cut": "cut run -k 3 -o out",
    "export": "export run -o out.csv",
    "ingest": "ingest @/{data} -o out",
    "search": "search @/{data} --like 7 -n 59",
    "compare": "compare @/{data} --truth @/labels.npy --trials 3",
    "demo": "demo -o out --rows 100",
}
# What only repeats the options, and so would change even if one had no effect.
ECHOES = {
    "settings",
    "notes",
    "findings",
    "layout",
    "groups",
    "scaling",
    "serious",
    "holdout_by",
    "id",
    "trials",
    "data",
}
ECHOES |= {"data_digest", "store", "id_column", "queries", "passes"}


@dataclass(frozen=True)
class Trial:
    """A command with `given` must succeed, and end otherwise than without it."""

    given: str
    beside: str = ""  # given both times
    data: str = "table.csv"
    answers: str = "answers.csv"
    run: str = "table.csv --id name --truth kind"  # what made the folder "run"
    before: str | None = None  # the command ran before with this, on other rows
    methods: tuple[str, ...] = tuple(METHODS)  # the others must refuse it


@dataclass(frozen=True)
class Place:
    """With `given`, the work must run on a machine of which `holds` is true."""

    given: str
    holds: object


@dataclass(frozen=True)
class Refusal:
    given: str
    message: str


LARGE = Trial("", "--indices silhouette", "large.npy")
GROUPS = "--group one=a,b --group two=c,part"
TLS = "--scheduler tls://127.0.0.1:1 --tls-ca-file @/table.csv --tls-cert @/table.csv"
TRIALS = {
    "--out": Trial("-o elsewhere"),
    "export --out": Trial("-o out.parquet"),
    "export --where": Trial("--where 'cluster = 0'"),
    "export --table": Trial("--table other", "-o out.sqlite --table rows"),
    "export --append": Trial("--append", "-o out.sqlite --table rows"),
    "--count-by": Trial("--count-by cluster"),
    "--overwrite": Trial("--overwrite", before=""),
    "demo --overwrite": Trial("--overwrite", before="--seed 1"),
    "compare --overwrite": Trial("--overwrite", "-o out", before=""),
    "--append": Trial("--append", before=""),
    "--dry-run": Trial("--dry-run"),
    "--json": Trial("--json"),
    "-k": Trial("-k 2"),
    "cut -k": Refusal("-k 2", "has k = 3"),
    "cut --overwrite": Refusal("--overwrite -o run", "own folder"),
    "--method": Trial("--method single", methods=("kmeans",)),
    "--m": Trial("--m 3", methods=("fuzzy",)),
    "--min-cluster-size": Trial("--min-cluster-size 8", methods=("single",)),
    "--from": Trial("--from run", data="earlier.csv", methods=("kmeans", "minibatch")),
    "--id": Trial("--id part"),
    "predict --id": Trial("--id line"),
    "--truth": Trial("--truth line"),
    "score --truth": Trial("--truth line", "--truth @/labels.npy --indices adjusted_rand"),
    "--labels": Trial("--labels line"),
    "--by": Trial("--by part"),
    "run --by": Trial("--by line"),
    "--drop": Trial("--drop a"),
    "--features": Trial("--features a,b"),
    "--group": Trial("--group one=a"),
    "--serious": Trial("--serious pit", "--truth kind"),
    "label --serious": Trial("--serious pit"),
    "--holdout-by": Trial("--holdout-by line", "--truth kind"),
    "--correct": Trial("--correct", answers="corrections.csv"),
    "--sample": Trial("--sample 55"),
    "score --sample": Trial("--sample 55", "--labels line"),
    "--na-values": Trial("--na-values -7", data="coded.csv"),
    "--header": Trial("--header", data="numbers.csv", run="numbers.csv --header"),
    "--decimal": Trial("--decimal ,", data="commas.csv"),
    "--encoding": Trial("--encoding cp1252", data="cp1252.csv", answers="answers-cp1252.csv"),
    "--key": Trial("--key two", data="sheets.xlsx"),
    "--allow-absent-chunks": Trial("--allow-absent-chunks", data="sparse.zarr", run="matrix.npy"),
    "--masks": Trial("--masks @/masks", data="images", run="images"),
    "search --masks": Trial("--masks @/masks", "--like dent/00.png", "images"),
    "--boxes": Trial("--boxes @/boxes.json", data="images", run="images"),
    "search --boxes": Refusal("--boxes @/boxes.json", "--boxes does not apply"),
    "--encoder": Refusal("--encoder @/absent.onnx", "encoder"),
    "--table": Trial("--table two", data="tables.sqlite"),
    "--query": Trial("--query 'select * from two'", data="tables.sqlite"),
    "--where": Trial("--where 'a > 4'"),
    "score --where": Trial("--where 'a > 4'", "--labels line"),
    "compare --where": Trial("--where 'a > 4'", "--truth kind"),
    "--time": Trial("--time part"),
    "--position": Trial("--position a,part"),
    "predict --time": Refusal("--time absent", "absent"),
    "predict --position": Refusal("--position absent,a", "absent"),
    "--image": Refusal("--image absent", "absent"),
    "ingest --image": Refusal("--image absent", "--image does not apply to images"),
    "--unlabelled": Trial("--unlabelled pit", "--truth kind"),
    "score --unlabelled": Trial("--unlabelled pit", "--truth kind --indices adjusted_rand"),
    "--keep-sentinels": Trial("--keep-sentinels", data="sentinels.csv"),
    "--missing": Trial("--missing mean", "--na-values -7", "coded.csv"),
    "--max-skipped": Trial("--max-skipped 20%", data="gaps.csv"),
    "--scale": Trial("--scale robust"),
    "--metric": Trial("--metric cosine"),
    "--groups": Trial("--groups one", GROUPS),
    "--weights": Trial("--weights one=9", GROUPS),
    "--indices": Trial("--indices dunn"),
    "--exact": replace(LARGE, given="--exact"),
    "--precision": replace(LARGE, given="--precision 0.002"),
    "--n-neighbors": Trial("--n-neighbors 30", "--indices isolation"),
    "--row-isolation": Trial("--row-isolation"),
    "--seed": Trial("--seed 1"),
    "score --seed": replace(LARGE, given="--seed 1"),
    "ingest --seed": Trial("--seed 1", "--sample 55"),
    "search --seed": Trial("--seed 1", "--sample 55"),
    "compare --seed": Trial("--seed 1", "--queries 10"),
    "--like": Trial("--like 8"),
    "--unlike": Trial("--unlike 8"),
    "-n": Trial("-n 2"),
    "--queries": Trial("--queries 10"),
    "--trials": Trial("--trials 9"),
    "--rows": Trial("--rows 101"),
    "--workers": Place("--workers 3", lambda machine: machine.threads == 3),
    "--memory": Place("--memory 3100MB", lambda machine: machine.limit == 3100 * 10**6),
    "--cluster": Place("--cluster @/local.yaml", lambda machine: machine.threads == 5),
    "--scheduler": Place("--scheduler {scheduler}", lambda machine: machine.threads == 7),
    # tests/services uses these against a scheduler that demands them.
    "--tls-ca-file": Refusal(f"{TLS} --tls-ca-file absent.pem", "no file absent.pem"),
    "--tls-cert": Refusal(f"{TLS} --tls-cert absent.pem", "no file absent.pem"),
    "--tls-key": Refusal(f"{TLS} --tls-key absent.pem", "no file absent.pem"),
}
OPTIONS = [
    (name, next((each for each in option.opts if each.startswith("--")), option.opts[0]))
    for name, command in main.commands.items()
    if name in COMMANDS
    for option in command.params
    if isinstance(option, click.Option)
]


def trial_of(command, option):
    return TRIALS.get(f"{command} {option}") or TRIALS.get(option)


def cases(kind):
    return [pair for pair in OPTIONS if isinstance(trial_of(*pair), kind)]


def table_of(seed):
    random, kinds = np.random.default_rng(seed), np.arange(ROWS) % 3
    values = 5 + random.normal(size=(ROWS, 3)) + 2 * np.eye(3)[kinds]
    return pd.DataFrame(values.round(3), columns=list("abc")).assign(
        part=7 * random.permutation(ROWS),
        name=[f"D{row}" for row in range(ROWS)],
        kind=np.where(np.arange(ROWS) < 50, np.array(["dent", "pit", "hole"])[kinds], ""),
        line=random.choice(list("PQRSTU"), ROWS),
    )


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The same rows in every form."""
    folder, table, random = tmp_path_factory.mktemp("inputs"), table_of(0), np.random.default_rng(0)
    matrix, classes = table[["a", "b", "c"]].to_numpy(), np.array(["dent", "hole", "pit"]).repeat(ROWS // 3)
    with chdir(folder):
        for name, frame in {
            "table": table,
            "earlier": table_of(1),
            "coded": table.assign(a=table.a.mask(table.index == 3, -7)),
            "sentinels": table.assign(a=table.a.mask(table.index < 2, -9999)),
            "gaps": table.assign(a=table.a.mask(table.index < 6)),
            "numbers": pd.DataFrame(matrix, columns=[1.5, 9.25, 4.5]),
            "answers": pd.DataFrame({"name": ["D55"], "label": "pit"}),
            "corrections": pd.DataFrame({"name": ["D0"], "label": "pit"}),
            "by-position": pd.DataFrame({"label": classes}),
            "by-name": pd.DataFrame({"name": table.name, "label": classes})[::-1],
        }.items():
            frame.to_csv(f"{name}.csv", index=False)
        table.to_csv("commas.csv", index=False, sep=";", decimal=",", float_format="%.3f")
        table.assign(line="é").to_csv("cp1252.csv", index=False, encoding="cp1252")
        Path("answers-cp1252.csv").write_text("name,label\nD55,rayé\n", "cp1252")
        with closing(sqlite3.connect("tables.sqlite")) as database:
            table_of(1).to_sql("one", database, index=False)
            table.to_sql("two", database, index=False)
        table.to_parquet("table.parquet")
        with pd.ExcelWriter("sheets.xlsx") as workbook:
            table_of(1).to_excel(workbook, sheet_name="one", index=False)
            table.to_excel(workbook, sheet_name="two", index=False)
        np.save("matrix.npy", matrix)
        np.savez("matrix.npz", X=matrix)
        np.save("labels.npy", classes)
        np.save("large.npy", large := random.normal(size=(8000, 2)))
        np.save("large-labels.npy", large[:, 0] > 0)
        zarr.create_array("matrix.zarr", data=matrix)
        zarr.create_array("sparse.zarr", data=matrix * (np.arange(ROWS) < 50)[:, None], chunks=(10, 3))
        bigclust.ingest_data("table.csv", "store.zarr", id="name")
        paths = [f"{kind}/{row:02}.png" for row, kind in enumerate(classes)]
        pd.DataFrame({"path": paths, "label": classes})[::-1].to_csv("by-path.csv", index=False)
        for row, path in enumerate(paths):
            mask = np.pad(np.full((2 + row % 7, 9), 255), ((3, 11 - row % 7), (3, 4)))
            for root, pixels in (("images", random.integers(0, 255, (16, 16))), ("masks", mask)):
                Path(root, path).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels.astype("u1")).save(Path(root, path))
        boxes = {
            "images": [
                {"id": row, "file_name": path, "width": 16, "height": 16} for row, path in enumerate(paths)
            ],
            "annotations": [
                {"id": row, "image_id": row, "category_id": 1, "bbox": [2, 2, 6, 6]} for row in range(ROWS)
            ],
            "categories": [{"id": 1, "name": "pit"}],
        }
        Path("boxes.json").write_text(json.dumps(boxes))
        Path("local.yaml").write_text("format_version: 1\nkind: local\nworkers: 5\n")
    return folder


@pytest.fixture(autouse=True)
def cheaply(monkeypatch):
    """No report, estimates from few rows on, and no cluster unless an option asks for one."""
    connected = connect.connected
    monkeypatch.setattr(connect, "connected", lambda **where: connected(**where) if where else nullcontext())
    monkeypatch.setattr("bigclust.report.page.render", lambda *_, **__: "")
    monkeypatch.setattr("bigclust.validity.validation.EXACT_UP_TO", 1000)


def invoke(inputs, line):
    words = [word.replace("@", str(inputs)) for word in shlex.split(line)]
    return CliRunner().invoke(main, words, catch_exceptions=False)


@cache
def finished_run(inputs, arguments):
    out = Path(tempfile.mkdtemp(dir=inputs.parent))
    assert invoke(inputs, f"run @/{arguments} -k 3 --indices davies_bouldin -o {out}").exit_code == 0
    return out


@dataclass(frozen=True)
class Outcome:
    status: int
    results: object
    files: dict
    message: str


@cache
def outcome(inputs, command, trial, as_json=True):
    def line(data, more):
        base = COMMANDS[command].format(data=data, answers=trial.answers)
        base = base.replace("labels.npy", "large-labels.npy") if data == "large.npy" else base
        base = base.replace("--like 7", "") if data == "images" else base
        return f"{base} {trial.beside} {more}"

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if "run" in line(trial.data, trial.given).split()[1:]:
            shutil.copytree(finished_run(inputs, trial.run), "run")
        if trial.before is not None:
            assert invoke(inputs, line("earlier.csv", trial.before)).exit_code == 0
        as_json = as_json and command != "export"
        result = invoke(inputs, line(trial.data, trial.given) + " --json" * as_json)
        paths = [path for path in Path().rglob("*") if path.is_file() and path.suffix != ".json"]
        files = {path: path.read_bytes() for path in paths if "features.zarr" not in path.parts}
    results = result.stdout
    if as_json and result.exit_code == 0:
        # A store's layout is its result, and a comparison's groups are its figures.
        echoes = ECHOES - {"ingest": {"layout"}, "compare": {"groups"}}.get(command, set())
        results = {name: value for name, value in json.loads(results).items() if name not in echoes}
    return Outcome(result.exit_code, results, files, result.stderr)


def differ(one, other):
    return replace(one, message="") != replace(other, message="")


def test_every_option_has_a_trial_and_every_trial_an_option():
    assert [pair for pair in OPTIONS if not trial_of(*pair)] == []
    assert set(TRIALS) <= {name for command, option in OPTIONS for name in (option, f"{command} {option}")}
    assert {*COMMANDS, "review"} == set(main.commands)  # tests/app has the options of the app.


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_an_option_that_was_ignored_would_show(inputs, command):
    """The same command in another folder, with an option that has nothing to do, ends the same."""
    plain = outcome(inputs, command, Trial(""))
    idle = {"export": "--overwrite", "label": "--correct", "demo": "--overwrite", "cut": " "}.get(
        command, "--na-values x"
    )
    again = outcome(inputs, command, Trial(" " if command == "ingest" else idle))
    assert plain.status == 0
    assert not differ(plain, again)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "option", "method"),
    [
        (command, option, method)
        for command, option in cases(Trial)
        for method in (METHODS if command == "run" and option != "--method" else [None])
    ],
)
def test_an_option_changes_the_result_or_is_refused(inputs, command, option, method):
    trial, as_json = trial_of(command, option), option != "--json"
    applies = method in (None, *trial.methods)
    trial = replace(trial, beside=f"{trial.beside} --method {method}" if method else trial.beside, methods=())
    given = outcome(inputs, command, trial, as_json)
    if not applies:
        assert given.status == 2
        assert method in given.message
        return
    assert given.status == 0, given.message
    without = outcome(inputs, command, replace(trial, given=""), as_json)
    assert without.status in (0, 2), without.message
    assert differ(given, without)


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=7, memory_limit="8GB", **local) as started:
        yield started.scheduler_address


def on_a_cluster(command, given):
    if command == "export":  # The workers write a folder of Parquet files.
        return Trial(given, "-o out/")
    return Trial(given, data="images" if command == "ingest" else "table.csv")


@pytest.mark.slow
@pytest.mark.parametrize(("command", "option"), cases(Place))
def test_the_work_runs_where_it_is_told_to(inputs, scheduler, monkeypatch, command, option):
    place, machines = trial_of(command, option), []

    def note_the_machines(*_):
        machines.extend([] if machines else current_executor().machines())

    finished_run(inputs, Trial.run)
    monkeypatch.setattr("bigclust.cli.terminal.Terminal.advance", note_the_machines)
    ended = outcome(inputs, command, on_a_cluster(command, place.given.format(scheduler=scheduler)))
    assert ended.status == 0, ended.message
    assert [place.holds(machine) for machine in machines] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(("command", "option"), cases(Refusal))
def test_a_value_that_names_nothing_is_refused(inputs, command, option):
    refusal = trial_of(command, option)
    ended = outcome(inputs, command, on_a_cluster(command, refusal.given))
    assert ended.status == 2
    assert refusal.message in ended.message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run @/table.csv -o out --exact --precision 0.1", "--exact makes none"),
        ("run @/table.csv --dry-run --indices dunn --precision 0.1", "Add one to --indices"),
        ("score @/table.csv --labels line --indices dunn --n-neighbors 3", "is for Isolation"),
        ("run @/table.csv -o out --weights scalars=2", "there is only 'scalars'"),
        ("run @/table.csv -o out --missing mean --max-skipped 9%", "skips no row"),
        ("search @/table.csv --like 0 --missing error --max-skipped 9%", "skips no row"),
        ("run @/table.csv --dry-run --overwrite", "nothing to replace"),
        ("run @/table.csv --dry-run --m 3", "belongs to the method 'fuzzy'"),
        ("ingest @/images -o out --seed 1", "--seed draws"),
        ("search @/table.csv --like 0 --seed 1", "a search is not random"),
        ("run @/images -o out --sample 9", "`bigclust ingest` on them first"),
        ("run @/images -o out --encoding cp1252", "--encoding does not apply to images"),
        ("run @/table.csv -o out --allow-absent-chunks", "--allow-absent-chunks does not apply"),
        ("run @/matrix.npy -o out --allow-absent-chunks", "--allow-absent-chunks does not apply"),
        ("run @/store.zarr -o out --allow-absent-chunks", "--allow-absent-chunks does not apply"),
        ("run @/matrix.zarr --dry-run --key X", "--key does not apply"),
        ("ingest @/table.csv -o out --key X", "--key"),
        ("ingest @/table.parquet -o out --no-header", "--header does not apply"),
        ("ingest @/matrix.npz -o out --encoding cp1252", "--encoding does not apply"),
        ("ingest @/sheets.xlsx -o out --key two --decimal ,", "--decimal does not apply"),
        ("ingest @/table.csv -o out --masks @/masks", "--masks does not apply"),
        ("label run --serious pit --correct", "are for files of labels"),
    ],
)
def test_an_option_with_nothing_to_do_is_refused(inputs, tmp_path, line, message):
    with chdir(tmp_path):
        result = invoke(inputs, line)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_dry_run_tells_what_it_makes_of_the_options(inputs):
    given = "--method fuzzy --m 3 --row-isolation -o out --overwrite --truth @/labels.npy"
    shown = invoke(inputs, f"run @/table.csv --dry-run {given}").stdout
    assert all(text in shown for text in ("m = 3.0", "leave out --row-isolation", "would replace"))


@pytest.mark.parametrize(
    ("keyword", "remedy"), [("workers", r"bigclust.connected\(workers="), ("truht", "Did you mean 'truth'")]
)
def test_an_unknown_keyword_has_a_remedy(keyword, remedy):
    with pytest.raises(bigclust.InputError, match=remedy):
        bigclust.run(np.eye(3), dry_run=True, **{keyword: 1})


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ward", "single"])
def test_exact_asks_for_the_exact_tree(inputs, tmp_path, monkeypatch, method):
    monkeypatch.setattr("bigclust.methods.hierarchy.fit.exact_limit", lambda _: 2048)
    values = np.load(inputs / "large.npy")[:2500]
    for exact in (None, True):
        bigclust.run(
            values, out := tmp_path / str(exact), 2, method=method, exact=exact, indices="davies_bouldin"
        )
        assert bigclust.load(out).exact_ == bool(exact)


@pytest.mark.slow
def test_what_a_run_keeps_for_later(inputs, tmp_path):
    options = {"id": "name", "serious": "pit", "holdout_by": "line", "max_skipped": 0.2}
    shown = repr(bigclust.run(inputs / "table.csv", out := tmp_path / "out", 3, **options))
    assert "--serious cannot count it" in shown
    assert "--holdout-by is kept" in shown
    summary = bigclust.label(out, inputs / "by-name.csv")
    assert summary["classification"]["holdout_by"] == "line"
    assert "seriousness" in summary["clusters"][0]
    assert bigclust.predict(out, inputs / "gaps.csv", tmp_path / "skip")["rows_skipped"] == 6
    assert bigclust.predict(out, inputs / "gaps.csv", tmp_path / "mean", missing="mean")["rows_skipped"] == 0
    with pytest.raises(bigclust.InputError, match="skips no row"):
        bigclust.predict(out, inputs / "gaps.csv", tmp_path / "new", missing="mean", max_skipped=0.5)
    assert (
        bigclust.search(out, "D1").results
        == bigclust.search(inputs / "table.csv", "D1", id="name", truth=inputs / "by-name.csv").results
    )


BY_POSITION = ["@/labels.npy", "@/by-position.csv"]
LABELS = {
    "table.csv --id name": [*BY_POSITION, "@/by-name.csv", "line"],
    "table.parquet --id name": [*BY_POSITION, "@/by-name.csv", "line"],
    "sheets.xlsx --key two --id name": [*BY_POSITION, "@/by-name.csv", "line"],
    "store.zarr": [*BY_POSITION, "@/by-name.csv", "line", "part"],
    "matrix.npy": BY_POSITION,
    "matrix.npz": BY_POSITION,
    "matrix.zarr": BY_POSITION,
    "images": [*BY_POSITION, "@/by-path.csv", "folder"],
}


@pytest.mark.slow
@pytest.mark.parametrize(("data", "labels"), [(data, each) for data in LABELS for each in LABELS[data]])
def test_labels_and_truth_of_every_kind_meet_the_right_rows(inputs, data, labels):
    """Beside the same classes in an array, they agree in full."""
    table = table_of(0)
    np.save(
        inputs / "same.npy",
        np.array(table[labels], str) if labels in table else np.load(inputs / "labels.npy"),
    )
    for one, other in ((labels, "@/same.npy"), ("@/same.npy", labels), (labels, labels)):
        result = invoke(
            inputs, f"score @/{data} --labels {one} --truth {other} --indices adjusted_rand --json"
        )
        assert result.exit_code == 0, result.stderr
        summary = json.loads(result.stdout)
        assert (summary["indices"]["adjusted_rand"]["value"], summary["rows_left_out"]) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("data", ["matrix.npy", "store.zarr", "table.parquet", "images"])
def test_the_encoding_holds_for_a_file_of_labels(inputs, tmp_path, data):
    (path := tmp_path / "labels.csv").write_text("label\n" + "rayé\ntrou\n" * (ROWS // 2), "cp1252")
    summary = bigclust.score(inputs / data, path, truth=path, encoding="cp1252", indices="adjusted_rand")
    assert [line["cluster"] for line in summary["clusters"]] == ["rayé", "trou"]
