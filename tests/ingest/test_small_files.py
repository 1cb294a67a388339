"""Small files that are read as one give the store, the notes and the errors that they give one by one."""

import numpy as np
import pytest
import zarr
from reading import stored

from bigclust.errors import InputError
from bigclust.ingest.pipeline import ingest
from bigclust.ingest.readers.text import delimited
from bigclust.ingest.sources import small_files

HEADER = "id;a;b;class;coil;seen;remark\n"
RANDOM = np.random.default_rng(0)


def lines(file, rows):
    values = RANDOM.uniform(1, 9, (rows, 2))
    return [f"d{file}-{at};{a:.5f};{b:.5f};dent;{file};2024-01-31;\n" for at, (a, b) in enumerate(values)]


PLAIN = ["".join([HEADER, *lines(file, 40 if file == 4 else 12)]) for file in range(6)]
USUAL = PLAIN[2]
SUMS = np.array([line.split(";")[1:3] for line in USUAL.splitlines()[1:]], float).sum(axis=0)


def first(line):
    return USUAL.replace(HEADER, f"{HEADER}{line}\n")


JOINED = {
    "no difference": USUAL,
    "other line ends": USUAL.replace("\n", "\r\n") + "\r\n",
    "no last line end": USUAL.rstrip(),
    "no rows": HEADER,
    "words for missing": USUAL + "x;NA;-;Dent.;;;\n",
}
ODD = {
    "a total": USUAL + "Total;1.5;2.5;;;;\n",
    "sums": USUAL + f";{SUMS[0]};{SUMS[1]};;;;\n",
    "a word": USUAL + "x;1.5;wide;dent;2;2024-01-31;\n",
    "a short line": USUAL + "x;1.5\n",
    "an open quote": USUAL + 'x;1.5;2.5;dent;2;2024-01-31;"a\n',
    "a line break in quotes": USUAL + 'x;1.5;2.5;dent;2;2024-01-31;"a\n\nb"\n',
    "a blank last row": USUAL + ";;;;;;\n",
    "units": first(";mm;mm;;;;"),
    "units of 1": first("unit;1;1;none;t;day;"),
    "dashes": first(";-;-;;;;"),
    "a title": "Hour 2\n" + USUAL,
    "other columns": USUAL.replace("a;b", "b;a"),
    "the other decimal mark": USUAL.replace(".", ","),
    "the other mark in the context": HEADER + "x;1;2;dent;2,5;2024-01-31;\n",
    "decimals or thousands": HEADER + "x;1.250;2.500;dent;2;2024-01-31;\n",
    "a word among the times": USUAL + "x;1.5;2.5;dent;2;today;\n",
    "numbers in an empty column": USUAL + "x;1.5;2.5;dent;2;2024-01-31;7\n",
    "another encoding": USUAL + "x;1.5;2.5;d\udce9faut;2;2024-01-31;\n",
    "nothing": "\n",
}


def saved(folder, odd, decimal="."):
    texts = [*PLAIN[:2], odd, *PLAIN[3:]]
    for number, text in enumerate(texts):
        text = text.translate(str.maketrans(".,", ",.")) if decimal == "," else text
        (folder / f"{number}.csv").write_bytes(text.encode(errors="surrogateescape"))
    return folder / "*.csv"


def outcome(read):
    try:
        store = read()
    except InputError as error:
        return str(error)
    arrays = {name: str(array[:].tolist()) for name, array in zarr.open_group(store.path).arrays()}
    return arrays, store.layout, store.notes, store.files


def assert_as_one_by_one(read, monkeypatch):
    joined = outcome(read)
    monkeypatch.setattr(small_files, "FEWEST_FILES", np.inf)
    assert joined == outcome(read)


@pytest.mark.parametrize("odd", JOINED.values(), ids=JOINED)
@pytest.mark.parametrize("decimal", [".", pytest.param(",", marks=pytest.mark.slow)])
def test_only_one_of_like_files_is_examined(tmp_path, monkeypatch, odd, decimal):
    source, examined, examine = saved(tmp_path, odd, decimal), [], delimited.table_of_text
    monkeypatch.setattr(delimited, "table_of_text", lambda *given: examined.append(1) or examine(*given))
    assert_as_one_by_one(lambda: stored(source, tmp_path, id="id", truth="class"), monkeypatch)
    assert len(examined) == 2 + 6  # joined: the first, for the columns' roles, and one of the others


@pytest.mark.slow
@pytest.mark.parametrize("odd", ODD.values(), ids=ODD)
@pytest.mark.parametrize("options", [{}, {"id": "id", "truth": "class"}])
@pytest.mark.parametrize("decimal", ".,")
def test_whatever_differs_in_one_file_is_noticed(tmp_path, monkeypatch, odd, options, decimal):
    source = saved(tmp_path, odd, decimal)
    assert_as_one_by_one(lambda: stored(source, tmp_path, **options), monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"id": "id"}])
def test_an_append_judges_each_file_alone(tmp_path, monkeypatch, options):
    source = saved(tmp_path, PLAIN[1] + USUAL.removeprefix(HEADER))

    def appended():
        store = stored(tmp_path / "0.csv", tmp_path, **options)
        store = ingest(source, store.path, append=True)
        assert store.rows == 5 * 12 + 40 and any("2.csv: 12 row(s) are" in note for note in store.notes)
        return store

    assert_as_one_by_one(appended, monkeypatch)


def test_an_ingest_goes_on_after_the_last_group_that_it_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(small_files, "MOST_FILES", 4)
    monkeypatch.setattr("bigclust.ingest.store.tables.CHECKPOINT_VALUES", 1)
    source = saved(tmp_path, USUAL)
    (tmp_path / "5.csv").write_text(ODD["a word"])
    with pytest.raises(InputError, match=r"5\.csv, line 14: 'wide'"):
        stored(source, tmp_path, id="id")
    (tmp_path / "5.csv").write_text(PLAIN[5])
    monkeypatch.setattr(delimited, "join", lambda *_: pytest.fail("a group is read again"))
    ids = [line.split(";")[0] for text in PLAIN for line in text.splitlines()[1:]]
    assert stored(source, tmp_path, id="id").ids[:].tolist() == ids


def test_groups_keep_the_order_and_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(small_files, "MOST_FILES", 4)
    saved(tmp_path, USUAL)
    paths = sorted(tmp_path.iterdir())
    groups = [group for group in small_files.grouped(["url", *paths, "other"]) if group[0]]
    assert [list(group) for group, _ in groups] == [["url"], paths[:4], [*paths[4:], "other"]]
