import bz2
import csv
import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bigclust.errors import MAX_COLUMNS, InputError
from bigclust.ingest.pipeline import ingest, preview
from bigclust.ingest.readers.text import parsing

CLEAN = """id,width,area,line,class
007,1.5,1200,Zürich,scratch
é08,2.25,-1350,Köln,dent
12345678901234567890123,3.125,25,Köln,
"""
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LONG = "id,a,b,note\n" + "".join(f"d{row},{row % 7}.5,{row % 5},ok\n" for row in range(3000))


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "it's [1]*.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ingest(path, tmp_path / "s.zarr", overwrite=True, **options)

    return load


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(parsing, "BLOCK_BYTES", 1 << 14)


SAVED_AS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Defects, week 3\n\n" + CLEAN,
    "padded title": "Defects;;;;\nRows:;3;;;\n;;;;\n" + EUROPEAN,
    "names of groups": "What,Size,,Where,\n" + CLEAN,
    "empty rows": CLEAN.replace("dent\n", "dent\n\n,,,,\n  \n") + ",,,,\n\n",
    "spaces and case": HEADER.replace("id,", " ID ,").replace(",", " , ") + "\n" + BODY.replace(",", ", "),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "whole lines in quotes": "".join(f'"{line}"\n' for line in CLEAN.splitlines()),
    "a row of units": f"{HEADER}\n,mm,px,,\n{BODY}",
    "units in brackets": f"{HEADER}\n[-],[furlong],[acre],[-],[-]\n{BODY}",
    "a ruler": f"{HEADER}\n--,-----,----,----,-----\n{BODY}",
    "bzip2": bz2.compress(CLEAN.encode()),
    "gzipped": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(load, content):
    store = load(content, id="id", truth="class")
    assert store.columns == ("width", "area")
    assert store.features[:].tolist() == [[1.5, 1200], [2.25, -1350], [3.125, 25]]
    assert store.ids[:].tolist() == ["007", "é08", "12345678901234567890123"]
    assert store.truth[:].tolist() == ["scratch", "dent", ""]
    assert store.kept["line"][:].tolist() == ["Zürich", "Köln", "Köln"]


@pytest.mark.parametrize(
    ("content", "options", "names", "rows"),
    [
        ("a;b;c\n1,5;2,5;3,5\n4,5;5,5;6,5\n", {}, "a b c", [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]),
        ("1,5;2,5\n4,5;5,5\n", {}, "1 2", [[1.5, 2.5], [4.5, 5.5]]),
        ("1.5e0 2.5\n+4.5 5.5\n", {}, "1 2", [[1.5, 2.5], [4.5, 5.5]]),
        ("My title\n7,2\n4,5\n", {}, "1 2", [[7, 2], [4, 5]]),
        ("\ufeff7,,\n4,5,1\n2,2,8\n", {}, "1 2 3", [[7, np.nan, np.nan], [4, 5, 1], [2, 2, 8]]),
        (",0,1,2\n0,.5,.25,.1\n1,.2,.3,.9\n", {}, "0 1 2", [[0.5, 0.25, 0.1], [0.2, 0.3, 0.9]]),
        ("name,400,555\nx,7,2\ny,4,5\n", {"id": "name"}, "400 555", [[7, 2], [4, 5]]),
        ("0,1,2\n7,2,9\n", {"header": False}, "1 2 3", [[0, 1, 2], [7, 2, 9]]),
        ("a;b\n1,250;3\n", {"decimal": ","}, "a b", [[1.25, 3]]),
        (
            "a,b\nTrue,n/a\nFALSE,-9.0\ntrue,4\n",
            {"na_values": ["n/a", "-9"]},
            "a b",
            [[1, np.nan], [0, np.nan], [1, 4]],
        ),
        ("größe\n1.5\n".encode("utf-16"), {"encoding": "utf-16"}, "größe", [[1.5]]),
        ('a,note\n1.5,"two\nlines"\n2,"x, ""y"""\n', {}, "a", [[1.5], [2]]),
    ],
)
def test_headers_separators_and_spellings(load, content, options, names, rows):
    store = load(content, **options)
    assert store.columns == tuple(names.split())
    np.testing.assert_array_equal(store.features[:], rows)


REFUSED = {
    "line 3: 'oops' in column 'width'": CLEAN.replace("2.25", "oops"),
    "line 3,005: 'low' in column 'b'": "Title\n" + LONG + 'x,1,2,"two\nlines"\nx,1,low,ok\n',
    "line 2: 'wide' in column 'width'": f"{HEADER}\n,wide,big,,\n{BODY}",
    "line 2: 'broken' in column 'a'": "id,a\n" + "x,broken\n" * 9 + "x,1.5\nx,2.5\n",
    "'1.350' in column 'area'.*thousands": EUROPEAN.replace("-1350", "1.350"),
    "'1,200.5' in column 'a'.*thousands": 'id,a\nx,"1,200.5"\ny,"2,200.5"\n',
    "decimals or thousands": "id;a\nx;1,250\ny;12,500\n",
    "line 3,002 has 2 value": LONG + "x,1\n",
    "line 3 has 6 value": CLEAN.replace("2.25", "2,25"),
    "line 3,002: a quote is not closed": LONG + 'x,1,2,"6 inch\ny,3,4,ok\n',
    "has 2 names.*3 values": "id,a\nx,1,2\ny,3,4\n",
    "summary .'Total'": CLEAN + "Total,6.875,-125,,\n",
    "not utf-8 text.*--encoding": CLEAN.encode("cp1252"),
    "is not utf-8": LONG.encode() + "x,1,2,Köln\n".encode("cp1252"),
    "Cannot read": gzip.compress(LONG.encode())[:-500],
    "two columns named 'a'": "id,a, a\nx,1,2\n",
    "no rows of data": HEADER,
    "is empty": "",
    "no numeric column": "id,a\nx,y\n",
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=list(REFUSED))
def test_a_fault_is_named_and_leaves_nothing_behind(load, tmp_path, message, content):
    with pytest.raises(InputError, match=message):
        load(content, id="id")
    assert len(list(tmp_path.iterdir())) == 1


def test_a_first_line_that_could_be_either_is_refused(load):
    with pytest.raises(InputError, match="--no-header"):
        load("0,1,2\n7,2,9\n")


def test_too_many_columns_are_refused(load):
    with pytest.raises(InputError, match="65,537 columns and the limit is 65,536"):
        load(",".join(["1"] * (MAX_COLUMNS + 1)))


def test_a_missing_word_far_down_loses_and_repeats_no_row(load):
    store = load(LONG.replace("d2500,1.5", "d2500,n/a"), id="id", na_values="n/a")
    assert store.ids[:].tolist() == [f"d{row}" for row in range(3000)]
    expected = np.where(np.arange(3000) == 2500, np.nan, np.arange(3000) % 7 + 0.5)
    np.testing.assert_array_equal(store.features[:, 0], expected)


def test_a_row_of_nan_is_a_row(load):
    np.testing.assert_array_equal(load("a,b\n1.5,2\nnan,NaN\n").features[:], [[1.5, 2], [np.nan] * 2])


def test_a_column_whose_numbers_start_late_is_a_feature(load):
    store = load(LONG.replace("ok", "") + "x,1,2,0.75\n")
    assert store.columns == ("a", "b", "note")
    assert store.features[-1].tolist() == [1, 2, 0.75]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    rows=st.lists(
        st.tuples(st.text("ab0é\",;\t' ", min_size=1).map("k{}k".format), *[st.floats(allow_nan=False)] * 2),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_what_the_csv_module_writes_comes_back_exactly(tmp_path_factory, rows, separator, line_end):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, lineterminator=line_end).writerows([("id", "a", "b"), *rows])
    store = ingest(path, path.with_suffix(".zarr"), id="id", decimal=".")
    assert [(key, *row) for key, row in zip(store.ids[:], store.features[:].tolist(), strict=True)] == rows


@pytest.mark.parametrize(
    ("name", "truth", "blank_rows"),
    [
        ("steel_plates_faults.csv", "Pastry,Z_Scratch,K_Scatch,Stains,Dirtiness,Bumps,Other_Faults", 0),
        ("Faults.NNA", "28:34", 0),
        ("Faults_resaved_quoted.NNA", "28:34", 0),
        ("Faults_blank_cells.NNA", "28:34", 5),
    ],
)
def test_the_steel_plate_files_work_as_they_are(shared_data, tmp_path, name, truth, blank_rows):
    reference = np.load(shared_data / "steel_plates.npz")
    store = ingest(shared_data / "raw" / name, tmp_path / "s.zarr", truth=truth)
    features = store.features[:]
    blank = np.isnan(features)
    assert (blank.any(axis=1).sum(), blank.sum()) == (blank_rows, 3 * blank_rows)
    np.testing.assert_array_equal(features, np.where(blank, np.nan, reference["X"]))
    assert [store.roles.truth.index(label) for label in store.truth[:]] == reference["labels"].tolist()
    assert preview(shared_data / "raw" / name, truth=truth).layout == store.layout
