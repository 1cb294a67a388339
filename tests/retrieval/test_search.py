import json

import dask.array
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from retrieval_oracles import best_rows

import bigclust
from bigclust import ChunkError, InputError, Search
from bigclust.api.ingest import ingest_data as ingest

VALUES = np.random.default_rng(0).normal(size=(300, 5)).astype("f4")


@pytest.fixture
def table():
    frame = pd.DataFrame(VALUES * [1, 10, 100, 1000, 0.01] + 1e6, columns=list("abcde"))
    return frame.assign(name=[f"{i:03}" for i in range(300)], kind=np.where(VALUES[:, 0] > 0, "pit", "dent"))


@pytest.fixture
def store(table, tmp_path, monkeypatch):
    monkeypatch.setattr("bigclust.ingest.store.writer.TEXT_CHUNK_ROWS", 16)
    return ingest(table, tmp_path / "store.zarr", id="name", truth="kind")["store"]


@given(st.integers(0, 99), st.integers(1, 35), st.integers(1, 9), st.integers(0, 9))
def test_rounds_follow_the_rule_with_ties_to_the_lower_row(small_blocks, seed, width, likes, unlikes):
    random = np.random.default_rng(seed)
    values, rows = random.integers(0, 3, (90, width)).astype("f4"), random.permutation(90).tolist()
    liked, unliked = rows[:likes], rows[likes : likes + unlikes]
    with Search(values) as search:
        first = search.next(liked, unliked, n=7).row.tolist()
        assert first == best_rows(values, liked, unliked, [], 7)
        second = search.next(like=first[0], unlike=first[1:3], n=100).row.tolist()
    assert second == best_rows(values, liked + first[:1], unliked + first[1:3], first, 100)


def test_every_row_is_shown_once_and_then_none():
    with Search(VALUES) as search:
        shown = [row for _ in range(4) for row in search.next(like=3, n=100).id]
    assert sorted(shown) == [row for row in range(300) if row != 3]


def test_a_later_verdict_replaces_an_earlier_one():
    with Search(VALUES) as search:
        first = search.next(like=[1, 2]).row.tolist()
        assert search.next(unlike=2).row.tolist() == best_rows(VALUES, [1], [2], first, 20)


def test_every_kind_of_matrix_gives_the_same(stored, tmp_path, small_blocks):
    np.save(tmp_path / "x.npy", VALUES)
    expected = Search(VALUES).next([5, 250], [17])
    for data in (stored(VALUES, (13, 3)), tmp_path / "x.npy", dask.array.from_array(VALUES, chunks=(70, 2))):
        pd.testing.assert_frame_equal(Search(data).next([5, 250], [17]), expected)
    for column, rows in (("distance", [5, 250]), ("distance_to_unlike", [17])):
        gaps = np.linalg.norm(VALUES[expected.row, None] - VALUES[rows], axis=2)
        np.testing.assert_allclose(expected[column], gaps.min(axis=1), rtol=1e-6)


def test_a_round_reads_each_chunk_once_and_a_shown_row_never_again(stored, counted):
    array = counted(stored(VALUES, (30, 5)))
    search = Search(array)
    assert array.store.chunks_read == 10  # the look for sentinels
    page = search.next(like=[40, 41])
    assert array.store.chunks_read == 10 + 10 + 1
    search.next(like=page.id[:5], unlike=page.id[5:])
    assert array.store.chunks_read == 10 + 2 * 10 + 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("liked", [[7], list(range(100, 120))])
def test_a_store_is_searched_standardised_under_its_ids(store, table, metric, liked):
    raw = table[list("abcde")].to_numpy()
    page = Search(store, metric=metric).next(like=table.name[liked], unlike="299")
    expected = best_rows((raw - raw.mean(axis=0)) / raw.std(axis=0), liked, [299], [], 20, metric)
    assert page.id.tolist() == table.name[expected].tolist()
    assert page["class"].tolist() == table.kind[expected].tolist()


def test_groups_and_weights_shape_the_space(table):
    options = {"id": "name", "drop": "kind", "group": {"x": "a,b", "y": "c", "z": "d,e"}}
    page = Search(table, groups="x,y", weights={"y": 4}, **options).next("007")
    standard = (VALUES / VALUES.std(axis=0))[:, :3]
    assert page.row.tolist() == best_rows(standard * np.sqrt([0.5, 0.5, 4]), [7], [], [], 20)


def test_rows_with_gaps_are_never_results_and_are_refused_as_examples(small_blocks):
    values = VALUES.copy()
    values[[4, 200], 1] = np.nan
    search = Search(values)
    assert search.next(5, n=300).row.tolist() == best_rows(VALUES, [5], [], [4, 200], 300)
    assert search.summary["rows_skipped"] == 2
    with pytest.raises(InputError, match="'200' has missing values"):
        search.next(200)
    assert len(Search(values, missing="mean").next(200, n=300)) == 299


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"like": ["007", "7", "x"]}, "No row has the id '7', 'x'"),
        ({"like": "007", "unlike": ["007"]}, "'007' cannot be both"),
        ({"unlike": "007"}, "something to look for"),
        ({"like": 0.5}, "not an id"),
        ({"like": "007", "n": 0}, "1 or more"),
        ({"like": "007", "n": 10_001}, "limit is 10,000"),
    ],
)
def test_a_refused_round_names_its_cause_and_changes_nothing(store, asked, message):
    search = Search(store)
    with pytest.raises(InputError, match=message):
        search.next(**asked)
    pd.testing.assert_frame_equal(search.next("100"), Search(store).next("100"))


@pytest.mark.parametrize("row", [300, -1, "9" * 5000, "²"])
def test_a_row_number_must_be_in_the_data(row):
    with pytest.raises(InputError, match="from 0 to 299"):
        Search(VALUES).next(row)


def test_a_repeated_id_is_named_even_after_one_of_its_rows_was_shown(tmp_path):
    ingest(
        pd.DataFrame({"x": [0.0, 1, 5, 9], "id": ["a", "twin", "b", "twin"]}), tmp_path / "s.zarr", id="id"
    )
    search = Search(tmp_path / "s.zarr")
    with pytest.raises(InputError, match="'twin': see rows 1 and 3"):
        search.next("twin")
    assert search.next("a", n=2).row.tolist() == [1, 2]
    assert search.next("twin").row.tolist() == [3]  # The one that was shown is meant.


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"0" * 40)])
def test_a_damaged_chunk_of_ids_is_named(store, tmp_path, damage):
    damage(tmp_path / "store.zarr/id/c/9")
    with pytest.raises(ChunkError, match="c/9"):
        Search(store).next("007")


def test_ids_of_any_length_and_script_come_back_whole():
    names = ["a", "傷-7", "x" * 70_000, "ab", "é" * 200]
    search = Search(pd.DataFrame({"name": names, "size": [0.0, 1, 3, 6, 10]}), id="name")
    assert search.next("a").id.tolist() == names[1:]


def test_the_command_takes_lists_of_ids(command, table, tmp_path):
    table.loc[9, "name"], table.loc[11, "name"] = "-9", "\x1b[2J"
    table.to_csv(path := tmp_path / "t.csv", index=False)
    arguments = ["search", path, "--like", "001", "002", "--unlike", "-9", "004", "--id", "name"]
    results = json.loads(command(*arguments, "--truth", "kind", "-n", 5, "--json").stdout)["results"]
    assert [r["row"] for r in results] == best_rows(VALUES / VALUES.std(axis=0), [1, 2], [9, 4], [], 5)
    shown = command(*arguments, "--drop", "kind", "-n", 300).stdout
    assert "scale auto" in shown and "distance_to_unlike" in shown and "\x1b" not in shown
    refused = command("search", path, "--id", "name", "--drop", "kind", "--like=001", "nope")
    assert refused.exit_code == 2 and "'nope'" in refused.stderr


def test_without_ids_the_command_shows_row_numbers_as_it_takes_them(command, tmp_path):
    np.save(path := tmp_path / "x.npy", np.arange(2000, dtype="f4")[:, None])
    shown = command("search", path, "--like", 1999, "-n", 1).stdout
    assert shown.split()[-4:] == ["row", "distance", "1998", "1"]


def test_a_new_image_finds_its_own_copy_first(tmp_path):
    image = pytest.importorskip("PIL.Image")
    random = np.random.default_rng(0)
    (folder := tmp_path / "images").mkdir()
    for number in range(5):
        image.fromarray(random.integers(0, 50 * number + 40, (48, 48), np.uint8)).save(
            folder / f"{number}.png"
        )
    (new := tmp_path / "new.png").write_bytes((folder / "3.png").read_bytes())
    page = bigclust.Search(folder, groups="edges,texture").next(new)
    assert (page.id[0], page.distance[0], len(page)) == ("3.png", 0, 5)
    with pytest.raises(InputError, match="not bigclust's image descriptors"):
        Search(VALUES).next(new)
