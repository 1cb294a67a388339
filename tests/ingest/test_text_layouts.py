"""Blank rows, words for missing, headers of numbers, aligned columns and vectors in text."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import CLEAN, HOLED, KIND, RANDOM, X, assert_features, stored

import bigclust
from bigclust.errors import InputError
from bigclust.ingest.pipeline import ingest
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import ReadOptions
from bigclust.ingest.readers.text import parsing
from bigclust.ingest.readers.text.header import find_heading


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return path

    return save


def cells(path, **options):
    table = open_table(path, ReadOptions(**options))
    rows = [row for batch in table.batches(()) for row in zip(*batch.to_pydict().values(), strict=True)]
    return table.head.schema.names, [[cell or "" for cell in row] for row in rows]


def test_the_usual_words_are_missing(saved, tmp_path):
    words = ["NA", "N/A", "#N/A", "NULL", "None", "<NA>", "\\N", "?", ".", "-", "#DIV/0!", "-1.#IND", " na "]
    lines = "".join(f"{word},{at}.5\n" for at, word in enumerate(["1.25", *words]))
    expected = np.c_[[1.25, *[np.nan] * len(words)], np.arange(len(words) + 1) + 0.5]
    assert_features(saved("a,b\n" + lines), tmp_path, expected)


@pytest.mark.slow
def test_a_blank_row_keeps_its_place_and_changes_no_cluster(saved, tmp_path):
    holed = CLEAN.drop(5).reindex(CLEAN.index)
    bigclust.run(saved(holed.to_csv(index=False) + ",,\n\n"), tmp_path / "out", 3)
    bigclust.export(tmp_path / "out", tmp_path / "rows.csv")
    clusters = pd.read_csv(tmp_path / "rows.csv")["cluster"].to_numpy()
    assert (len(clusters), clusters[5]) == (len(X), -1)
    assert len(set(zip(np.delete(clusters, 5), np.delete(KIND, 5), strict=True))) == 3


@given(st.lists(st.sampled_from(["1.5,2.5", ",", "", " , ", "  "]), max_size=60), st.booleans())
def test_blank_rows_against_a_plain_loop(tmp_path, monkeypatch, lines, has_ids):
    monkeypatch.setattr(parsing, "BLOCK_BYTES", 32)
    (path := tmp_path / "t.csv").write_text("\n".join(["a,b", *lines, "3.5,4.5", ",", ""]))
    rows = [line for line in lines if "5" in line or ("," in line and not has_ids)]
    found = cells(path, has_ids=has_ids)[1]
    assert [row[0].strip() for row in found] == [*(row.split(",")[0].strip() for row in rows), "3.5"]


def test_a_fault_below_a_blank_row_names_its_own_line(saved, tmp_path):
    with pytest.raises(InputError, match="line 6: 'x'"):
        stored(saved("a,b\n1.5,2\n,\n\n2.5,3\nx,4\n"), tmp_path)


def test_an_empty_row_of_a_sheet_keeps_its_place(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], [None, "a\n(mm)", "b"], [None, 1.5, 2], [], [None, 2.5, "#N/A"]]:
        book.active.append(row)
    book.save(tmp_path / "b.xlsx")
    store = assert_features(tmp_path / "b.xlsx", tmp_path, [[1.5, 2], [np.nan, np.nan], [2.5, np.nan]])
    assert store.columns == ("a\n(mm)", "b")


def test_a_hidden_sheet_and_sums_beside_the_table_are_no_features(tmp_path):
    with pd.ExcelWriter(tmp_path / "b.xlsx", engine="openpyxl") as book:
        CLEAN[:9].to_excel(book, sheet_name="lists")
        CLEAN.to_excel(book, sheet_name="defects", index=False)
        CLEAN.mean().to_excel(book, sheet_name="defects", startrow=2, startcol=4, header=False)
        book.sheets["lists"].sheet_state, book.book.active = "hidden", 1
    assert any("'lists'" in note for note in assert_features(tmp_path / "b.xlsx", tmp_path, X).notes)


@pytest.mark.parametrize(
    ("names", "index"),
    [
        (np.linspace(400, 1000, 20).round(2), "sample"),
        (np.linspace(4000, 650, 20).round(1), None),
        (np.geomspace(0.1, 0.9, 20).round(3), False),
        ([405, 532.5, 785], ""),
    ],
)
def test_a_header_of_numbers(saved, tmp_path, names, index):
    spectra = pd.DataFrame(RANDOM.random((len(X), len(names))).round(4), columns=names)
    if index:
        spectra.index = [f"S{at}" for at in spectra.index]
    text = spectra.to_csv(index=index is not False, index_label=index or None)
    assert_features(saved(text), tmp_path, spectra.to_numpy())


@pytest.mark.parametrize("rows", [4, 100])
@pytest.mark.parametrize("index", [True, False])
def test_wavelengths_over_rising_counts_in_their_own_range(saved, tmp_path, rows, index):
    counts = np.sort(RANDOM.integers(0, 2000, (rows, 12)), axis=1)
    spectra = pd.DataFrame(counts, [f"S{at}" for at in range(rows)], np.linspace(400, 1000, 12).round(2))
    assert_features(saved(spectra.to_csv(index=index, index_label="sample")), tmp_path, counts)


def test_repeated_names_of_groups_are_no_header(saved, tmp_path):
    path = saved("size,size,tone\n" + CLEAN.to_csv(index=False))
    assert assert_features(path, tmp_path, X).columns == tuple(CLEAN)


def test_a_first_line_far_from_the_others_is_not_guessed_at(saved, tmp_path):
    with pytest.raises(InputError, match="--header or --no-header"):
        stored(saved("5500,4000,7000\n" + CLEAN.to_csv(index=False, header=False)), tmp_path)


@pytest.mark.parametrize(
    "values", [X, np.sort(RANDOM.random((50, 12)).round(4), axis=1), X[X[:, 0].argsort()]]
)
def test_a_first_line_like_the_others_is_data(saved, tmp_path, values):
    assert_features(saved(pd.DataFrame(values).to_csv(index=False, header=False)), tmp_path, values)


@pytest.mark.parametrize("units", ["unit,mm,µm,DN", "Units,ell,span,shade", ",mm,mm,-", "-,[mm],[px],[1]"])
def test_units_under_the_header_of_pandas(saved, tmp_path, units):
    header, body = CLEAN.to_csv().split("\n", 1)
    assert assert_features(saved(f"{header}\n{units}\n{body}"), tmp_path, X).columns == tuple(CLEAN)


WORDY = CLEAN.assign(line=np.where(KIND, "hot mill 2", "pickling")).rename(
    columns={"grey": "mean grey level"}
)
SPACED = {
    "pandas": (CLEAN.to_string(index=False), X),
    "with its index": (CLEAN.to_string(), X),
    "blank cells": (pd.DataFrame(HOLED, columns=CLEAN.columns).to_string(index=False, na_rep=""), HOLED),
    "spaces in cells": (WORDY.to_string(index=False), X),
    "times": (CLEAN.assign(seen=pd.date_range("2024", periods=120, freq="7min")).to_string(index=False), X),
    "a title and a ruler": ("Defects\n" + CLEAN.to_string(index=False).replace("\n", "\n---- ----\n", 1), X),
    "numpy": ("# length width grey\n" + CLEAN.to_csv(sep=" ", index=False, header=False), X),
    "R": (
        '"length" "width" "grey"\n' + "".join(f'"r {at}" {a} {b} {c}\n' for at, (a, b, c) in enumerate(X)),
        X,
    ),
    "decimal commas": (CLEAN.to_csv(sep=" ", decimal=",", index=False, float_format="%.4f"), X),
}


@pytest.mark.parametrize(("text", "expected"), SPACED.values(), ids=SPACED)
def test_columns_between_spaces(saved, tmp_path, text, expected):
    store = assert_features(saved(text + "\n"), tmp_path, expected)
    assert store.columns[:2] == ("length", "width")


def test_names_and_cells_keep_their_spaces(saved):
    assert cells(saved(WORDY.to_string(index=False)))[0] == list(WORDY)
    assert [row[3] for row in cells(saved(WORDY.to_string(index=False)))[1]] == WORDY["line"].tolist()


VECTORS = {
    "list": lambda row: str(row.tolist()),
    "tuple": lambda row: str(tuple(row)),
    "numpy": lambda row: np.array2string(row, max_line_width=12),
    "repr": lambda row: f"tensor([{row[0]},\n {row[1]}, {row[2]}], dtype=torch.float64)",
    "postgres": lambda row: "{" + ",".join(map(str, row)) + "}",
    "bare": lambda row: " ".join(map(str, row)),
    "semicolons": lambda row: ";".join(map(str, row)),
    "quoted": lambda row: str(list(map(str, row))),
    "spark": lambda row: f"(3,[0,1,2],{row.tolist()})",
}


@pytest.mark.parametrize("write", VECTORS.values(), ids=VECTORS)
@pytest.mark.parametrize("separator", [",", pytest.param("\t", marks=pytest.mark.slow)])
def test_a_vector_as_text_is_the_features(saved, tmp_path, write, separator):
    frame = pd.DataFrame({"score": X[:, 0], "vector": [None, *map(write, X[1:])]})
    expected = np.c_[X[:, 0], np.r_[[[np.nan] * 3], X[1:]]]
    store = assert_features(saved(frame.to_csv(index=False, sep=separator)), tmp_path, expected)
    assert [group.kind for group in store.groups] == ["scalars", "embedding"]


def test_a_file_of_vectors_alone(saved, tmp_path):
    assert_features(saved(pd.DataFrame({"vector": X.tolist()}).to_csv(index=False)), tmp_path, X)


@pytest.mark.parametrize(
    ("last", "message"),
    [("[1 2 ... 9]", "'vector' were saved with '...'"), ("[1, x, 3]", "line 5: 'x' in the vector 'vector'")],
)
def test_a_vector_that_cannot_be_used_is_refused_unless_dropped(saved, tmp_path, last, message):
    path = saved(
        pd.DataFrame({"a": X[:4, 0], "vector": [*map(str, X[:3].tolist()), last]}).to_csv(index=False)
    )
    with pytest.raises(InputError, match=message):
        stored(path, tmp_path)
    assert_features(path, tmp_path, X[:4, :1], drop="vector")


@pytest.mark.parametrize("code", ["+49 30 1234 5678", "0012 3456 7890 1234", "2024 11 30 12 45"])
def test_a_code_in_groups_is_no_vector(saved, tmp_path, code):
    assert_features(saved(CLEAN.assign(code=code).to_csv(index=False)), tmp_path, X)


PLAIN, BARE = CLEAN.to_csv(index=False), CLEAN.to_csv(index=False, header=False)
FIRST_MISSING = CLEAN[1:].reindex(CLEAN.index)
LAYOUTS = {
    "names like Parquet's mark": (f"PAR1,PAR2,PAR3\n{BARE}", X),
    "settings as a sheet saves them": (f"Operator,Ann,\nLine,3,\nSpeed,12.5,m/s\n,,\n{PLAIN}", X),
    "many settings": ("".join(f"key{at}: {at}\n" for at in range(60)) + PLAIN, X),
    "a comment and no header": ("# made by the line scanner on 3 May\n" + BARE.replace(",", " "), X),
    "a header after #": ("# length,width,grey\n" + BARE.replace("\n", ",\n"), X),
    "dashes first": (FIRST_MISSING.to_csv(index=False, na_rep="-"), FIRST_MISSING),
    "only an id first": (FIRST_MISSING.rename("d{}".format).to_csv(header=False), FIRST_MISSING),
    "one column with decimal commas": (
        CLEAN["grey"].round(1).to_csv(index=False, sep=";", decimal=","),
        X[:, 2:].round(1),
    ),
    "vectors and no header": ("".join(f'd{at},"{row}"\n' for at, row in enumerate(X.tolist())), X),
    "a list to a line": ("".join(f"{row}\n" for row in X.tolist()), X),
}


@pytest.mark.parametrize(("text", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_no_row_or_column_is_lost_or_added(saved, tmp_path, text, expected):
    assert_features(saved(text), tmp_path, expected)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_byte_order_mark_names_the_encoding(tmp_path, encoding):
    (tmp_path / "t.txt").write_text(PLAIN, encoding)
    assert_features(tmp_path / "t.txt", tmp_path, X)


def test_text_with_numbers_in_it_is_no_vector(saved, tmp_path):
    text = {"day": "2024.01.31", "host": "10.0.0.1", "size": "3 x 4.5", "tags": "[a, b]"}
    assert_features(saved(CLEAN.assign(**text).to_csv(index=False)), tmp_path, X)


TOTALS = {
    "sums": X.sum(axis=0),
    "rounded sums": X.sum(axis=0).round(),
    "one sum beside means": [X[:, 0].sum(), *X[:, 1:].mean(axis=0)],
    "one sum alone": ["", X[:, 1].sum(), ""],
}


@pytest.mark.parametrize("totals", TOTALS.values(), ids=TOTALS)
@pytest.mark.parametrize("gap", ["", "NA,NA,NA\n"])
def test_a_row_of_totals_needs_no_label(saved, tmp_path, monkeypatch, totals, gap):
    monkeypatch.setattr(parsing, "BLOCK_BYTES", 256)
    with pytest.raises(InputError, match=r"last row of .* is the sum of those above"):
        stored(saved(PLAIN + gap + ",".join(map(str, totals)) + "\n,,\n"), tmp_path)


@pytest.mark.parametrize("rows", [np.r_[X, [X.sum(axis=0) * 1.01]], [[1, 2, 0], [3, 5, 0], [4, 7, 0]]])
def test_a_last_row_that_is_large_or_a_sum_by_chance_is_a_defect(saved, tmp_path, rows):
    assert_features(saved(pd.DataFrame(rows, columns=CLEAN.columns).to_csv(index=False)), tmp_path, rows)


def test_the_largest_of_sorted_counts_may_equal_the_sum_of_the_others(saved, tmp_path):
    counts = np.sort(np.random.default_rng(0).integers(1, 30, 200))
    pixels = np.r_[counts, counts.sum()]
    rows = np.c_[pixels, (pixels * 0.0025).round(4), np.resize(X[:, 2], len(pixels))]
    frame = pd.DataFrame(rows, columns=["pixels", "area", "grey"])
    assert_features(saved(frame.to_csv(index=False)), tmp_path, rows)
    frame.loc[200, "grey"] = None  # as under a column that nobody would add up
    with pytest.raises(InputError, match="is the sum of those above"):
        stored(saved(frame.to_csv(index=False)), tmp_path)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("place", [0, 2])
def test_line_breaks_in_quotes_may_lie_at_the_edge_of_any_block(saved, monkeypatch, threads, place):
    rows = [[f"{row}.5", "NA"] for row in range(12)]
    for row, note in zip(rows, ["NA", "ok", "\nleading", "two\nlines", "ok", 'a ""\nb'] * 2, strict=True):
        row.insert(place, note)
    lines = (",".join(f'"{cell}"' if "\n" in cell else cell for cell in row) + "\n" for row in rows)
    path = saved("a,b,c\n" + "".join(lines))
    for size in range(16, 48):
        monkeypatch.setattr(parsing, "BLOCK_BYTES", size)
        batches = open_table(path, ReadOptions(threads=threads, header=True)).batches({1, 2 - place})
        notes = [cell for batch in batches for cell in batch.column(place).to_pylist()]
        assert notes == [row[place].replace('""', '"') for row in rows]


def test_few_blocks_of_a_very_wide_table_are_parsed_ahead(saved, monkeypatch):
    monkeypatch.setattr(parsing, "BLOCK_BYTES", 16)
    monkeypatch.setattr(parsing, "_WIDE", 2)
    monkeypatch.setattr(parsing, "_VERY_WIDE", 3)
    parsed, parse = [], parsing.Parser._parse_block
    monkeypatch.setattr(parsing.Parser, "_parse_block", lambda *given: parsed.append(1) or parse(*given))
    batches = open_table(saved(BARE), ReadOptions(threads=4)).batches(())
    next(batches)
    batches.close()
    assert len(parsed) == 1


def test_a_last_row_of_words_for_missing_is_a_row(saved, tmp_path):
    assert_features(saved("a,b\n1.5,2\nNA,NA\n,\n"), tmp_path, [[1.5, 2], [np.nan] * 2])


@pytest.mark.parametrize("dashes", ["--", "---"])
def test_dashes_under_the_header(saved, tmp_path, dashes):
    text = FIRST_MISSING.to_csv(index=False, na_rep=dashes)
    with pytest.raises(InputError, match="could be a rule, or a defect whose values are missing"):
        stored(saved(text), tmp_path)
    assert_features(saved(f"{text}1.5,{dashes},2\n"), tmp_path, np.r_[FIRST_MISSING, [[1.5, np.nan, 2]]])
    assert_features(saved(text), tmp_path, FIRST_MISSING, na_values=dashes)
    markdown = assert_features(saved(text.replace(",", "|")), tmp_path, X[1:])
    assert "passed over a row of dashes" in markdown.notes[-1]


@pytest.mark.parametrize(
    ("names", "decimals"), [("405,532,785", 2), ("0.5,1.25", 4), ("100.5,200.5,300.5,400.5", 1)]
)
def test_a_short_header_of_numbers_in_the_range_of_the_data(saved, tmp_path, names, decimals):
    values = np.random.default_rng(1).uniform(0, 900, (200, names.count(",") + 1)).round(decimals)
    path = saved(f"{names}\n" + pd.DataFrame(values).to_csv(index=False, header=False))
    with pytest.raises(InputError, match="--header or --no-header"):
        stored(path, tmp_path)
    assert_features(path, tmp_path, values, header=True)


def test_a_rule_as_long_as_the_names_is_no_row_of_missing_values(saved, tmp_path):
    assert_features(saved(f"id,len,x\n--,---,-\n{BARE}1,-,2\n"), tmp_path, np.r_[X, [[1, np.nan, 2]]])


@pytest.mark.parametrize("width", [3, 9])
def test_a_row_number_before_rising_values_makes_no_header(saved, tmp_path, width):
    quantiles = np.sort(np.random.default_rng(0).uniform(0.1, 0.9, (60, width))).round(4)
    assert_features(saved(pd.DataFrame(quantiles).to_csv(header=False)), tmp_path, quantiles)


def test_a_first_row_that_stands_out_is_data_after_a_file_without_a_header(saved, tmp_path):
    (second := tmp_path / "second.txt").write_text(f"5,6,70\n{BARE}")
    with pytest.raises(InputError, match="--header or --no-header"):
        stored(second, tmp_path)
    assert_features([saved(BARE), second], tmp_path, np.r_[X, [[5, 6, 70]], X])


@pytest.mark.slow
def test_a_first_row_of_data_is_seldom_doubted():
    random, doubted = np.random.default_rng(0), 0
    for trial in range(600):
        rows = random.normal(size=(random.integers(50, 200), 2 + trial % 6)).round(trial % 5).astype(str)
        try:
            assert not find_heading("", rows.tolist(), ReadOptions(), is_drawn=False).has_header
        except InputError:
            doubted += 1
    assert doubted <= 6


@pytest.mark.parametrize("options", [{}, {"id": "defect"}])
def test_dashes_for_no_unit_are_no_defect(saved, tmp_path, options):
    header, body = CLEAN.rename("d{}".format).to_csv(index_label="defect").split("\n", 1)
    store = assert_features(saved(f"{header}\n,-,-,-\n{body}"), tmp_path, X, **options)
    assert "passed over a row of dashes" in store.notes[-1]


@pytest.mark.parametrize("text", [PLAIN, BARE], ids=["header", "no header"])
def test_a_separator_at_the_end_of_each_line_adds_no_column(saved, tmp_path, text):
    clean = stored(saved(text), tmp_path)
    store = assert_features(saved(text.replace("\n", ",\n")), tmp_path, X)
    assert (store.layout, store.notes) == (clean.layout, clean.notes)
    (clean_file := tmp_path / "clean.txt").write_text(text)
    assert stored([clean_file, tmp_path / "table.txt"], tmp_path).notes == clean.notes


def test_a_table_in_the_middle_of_a_sheet_has_only_its_own_columns(saved, tmp_path):
    CLEAN.to_excel(tmp_path / "b.xlsx", index=False, startrow=3, startcol=2)
    clean, store = stored(saved(PLAIN), tmp_path), assert_features(tmp_path / "b.xlsx", tmp_path, X)
    assert (store.layout, store.notes) == (clean.layout, clean.notes)


def test_without_a_header_a_sheet_s_columns_are_counted_from_a(tmp_path):
    CLEAN.to_excel(tmp_path / "b.xlsx", index=False, header=False, startrow=3, startcol=2)
    layout = assert_features(tmp_path / "b.xlsx", tmp_path, X).layout
    assert (layout.columns, layout.kept) == (("3", "4", "5"), ())


def test_without_a_header_an_empty_column_between_others_may_be_filled_later(saved, tmp_path):
    store = stored(saved("".join(f"{a},,{b}\n" for a, b, _ in X[:60])), tmp_path)
    (later := tmp_path / "later.csv").write_text("".join(f"{a},checked,{b}\n" for a, b, _ in X[60:]))
    assert ingest(later, store.path, append=True).kept["2"][:].tolist() == 60 * [""] + 60 * ["checked"]


def test_a_late_remark_in_a_column_without_a_name_is_not_lost(saved, tmp_path):
    path = saved((PLAIN + 9 * BARE).replace("\n", ",\n") + "1.5,2.5,3.5,check this\n")
    assert stored(path, tmp_path).layout.kept == ("column 4",)
    assert "left out column 4" in stored([CLEAN, path], tmp_path).notes[-1].replace("'", "")
