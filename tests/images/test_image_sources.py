import io
import os
import re
import shutil
import tarfile
import tracemalloc
import zipfile
from functools import partial

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from faults import crashes, failures
from pictures import features, noise, save
from PIL import Image

import bigclust
from bigclust.data.feature_store import FeatureStore
from bigclust.engine.progress import Watcher, watched_by
from bigclust.errors import InputError
from bigclust.images import describing, views
from bigclust.images.column import ImageColumn, holds_pictures
from bigclust.images.describer import Describer
from bigclust.images.descriptors import describe_pixels
from bigclust.images.discovery import list_frames
from bigclust.images.files import holds_images
from bigclust.ingest.pipeline import ingest
from bigclust.ingest.readers.feature_store import context_of

EXPECTED = [describe_pixels(noise(seed)) for seed in range(4)]


@pytest.fixture
def folder(tmp_path):
    for seed in range(4):
        save(tmp_path / "in" / f"{seed}.png", noise(seed))
    return tmp_path / "in"


@pytest.fixture
def described(monkeypatch):
    """Grows by one for each picture that is described."""
    calls, describe = [], Describer.describe
    monkeypatch.setattr(Describer, "describe", lambda *given: calls.append(1) or describe(*given))
    return calls


@pytest.mark.parametrize("source", ["shards", "shards/*.tar.gz", "bucket", "bucket/shards"])
def test_tar_shards_and_object_stores_give_the_same_rows(folder, tmp_path, source, monkeypatch):
    monkeypatch.setattr("bigclust.images.archives._IN_MEMORY", 300)
    (tmp_path / "shards").mkdir()
    for name, mode, seeds in [
        ("0.tar.gz" if "*" in source else "0.tar", "w:gz" if "*" in source else "w", (1, 0)),
        ("1.tar.gz", "w:gz", (2, 3)),
    ]:
        with tarfile.open(tmp_path / "shards" / name, mode) as tar:
            for seed in seeds:
                tar.add(folder / f"{seed}.png", f"./{seed}.png")
    place = str(tmp_path / source)
    if source.startswith("bucket"):
        place = f"memory://{tmp_path.name}"
        fsspec.filesystem("memory").put(
            f"{folder if source == 'bucket' else tmp_path / 'shards'}/", place, True
        )
    assert holds_images(place)
    store = ingest(place, tmp_path / "out")
    np.testing.assert_array_equal(features(store), EXPECTED)
    assert store.ids[:][3] == ("3.png" if source == "bucket" else "1.tar.gz/3.png")
    assert Image.open(io.BytesIO(views.thumbnail(store.kept["file"][:][3]))).size == (32, 24)


def test_an_append_describes_only_what_is_new_or_touched(folder, tmp_path, described):
    ingest(folder, tmp_path / "out")
    save(folder / "new.png", noise(9))
    os.utime(folder / "1.png", (0, 0))
    described.clear()
    assert (ingest(folder, tmp_path / "out", append=True).rows, len(described)) == (5, 2)


def test_an_append_adds_the_next_shard_and_reads_no_earlier_one(folder, tmp_path, described):
    (tmp_path / "shards").mkdir()
    for seed in range(2):
        with tarfile.open(tmp_path / f"shards/{seed}.tar", "w") as tar:
            entry = tarfile.TarInfo("a.png")  # whose time is 0
            entry.size = len(content := (folder / f"{seed}.png").read_bytes())
            tar.addfile(entry, io.BytesIO(content))
        store = ingest(tmp_path / "shards", tmp_path / "out", append=True)
    assert (store.ids[:].tolist(), len(described)) == (["0.tar/a.png", "1.tar/a.png"], 2)


def test_naming_a_second_source_does_not_add_the_first_again(folder, tmp_path):
    ingest(folder, tmp_path / "out")
    more = save(tmp_path / "more/0.png", noise(9)).parent
    assert ingest([folder, more], tmp_path / "out", append=True).ids[3:].tolist() == [
        "3.png",
        "more/0.png",
    ]


def test_a_listed_file_takes_under_300_bytes(tmp_path):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for number in range(4000):
            archive.writestr(f"camera_{number % 4}/{number:08}.png", b"")
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    frames, _ = list_frames([tmp_path / "many.zip"])
    held = tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - before
    tracemalloc.stop()
    assert frames[-1].name == "camera_3/00003999.png" and held < 300 * len(frames)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [crashes, failures])
@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_fault_at_any_step_leaves_the_old_images_or_the_new(folder, tmp_path, fault, mode):
    out = tmp_path / "stores" / "out"
    ingest(folder, out)
    save(folder / "4.png", noise(4))
    action, final = partial(ingest, folder, out, **{mode: True}), [*EXPECTED, describe_pixels(noise(4))]
    # The kept columns are written as those of tables are, so one stands for them all.
    for state in fault(out.parent, action, only=lambda step: not re.search("/(image_|unread|file)", step)):
        assert not state.error or re.search("disk is full|No space", str(state.error)), state.step
        store = FeatureStore.open(out)
        assert store.rows >= 4, state.step
        np.testing.assert_array_equal(features(store), final[: store.rows], state.step)
        np.testing.assert_array_equal(features(action()), final, state.step)
        assert list(out.parent.iterdir()) == [out], state.step


def test_images_leave_no_checkpoint_of_tables_behind(folder, tmp_path, monkeypatch):
    """Else the tables' command would go on from the images' rows."""
    for number in range(2):
        (tmp_path / f"{number}.csv").write_text(f"a,b\n1.5,{number}.5\n")
    monkeypatch.setattr("bigclust.ingest.store.tables.CHECKPOINT_VALUES", 1)
    for source in (tmp_path / "*.csv", folder):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("bigclust.ingest.store.destination.Destination.move_in", lambda _: 1 / 0)
            ingest(source, tmp_path / "out")
    assert features(ingest(tmp_path / "*.csv", tmp_path / "out")).tolist() == [[1.5, 0.5], [1.5, 1.5]]


def test_an_interrupted_ingest_goes_on_where_it_stopped(folder, tmp_path, described, monkeypatch):
    monkeypatch.setattr(describing, "FRAMES_PER_TASK", 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "bigclust.ingest.store.images.duplicate_groups",
            lambda _: (_ for _ in ()).throw(KeyboardInterrupt),
        )
        ingest(folder, tmp_path / "out")
    save(folder / "2.png", noise(0))
    described.clear()

    class Progress(Watcher):
        def advance(self, stage, fraction):
            fractions.append(fraction)

    fractions = []
    with watched_by(Progress()):
        store = ingest(folder, tmp_path / "out")
    assert len(described) == 1 and fractions == sorted(fractions) and (fractions[0], fractions[-1]) == (0, 1)
    np.testing.assert_array_equal(features(store), [EXPECTED[seed] for seed in (0, 1, 0, 3)])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize("table", ["name,kind\nx.png,dent\ny.png,hole\n", "path,label\nx.png,dent\n"])
def test_a_faulty_truth_is_found_before_any_image_is_described(folder, tmp_path, described, table):
    (tmp_path / "truth.csv").write_text(table)
    with pytest.raises(InputError, match="truth"):
        bigclust.run(folder, tmp_path / "run", k=2, truth=str(tmp_path / "truth.csv"))
    assert not described


@pytest.mark.parametrize("form", ["paths", "bytes", "structs"])
def test_a_tables_pictures_join_its_measurements(folder, tmp_path, form):
    contents = [(folder / f"{seed}.png").read_bytes() for seed in range(4)]
    pictures = {
        "paths": [f"in/{seed}.png" for seed in range(4)],
        "bytes": contents,
        "structs": [{"bytes": content, "path": "x.png"} for content in contents],
    }[form]
    table = pd.DataFrame({"length": [1.5, 2.5, 0.1, 7.2, 3.3], "picture": [*pictures, None]})
    table.to_parquet(tmp_path / "table.parquet")
    bigclust.ingest_data(tmp_path / "table.parquet", tmp_path / "out", encoder="descriptors")
    store = FeatureStore.open(tmp_path / "out")
    assert [group.name for group in store.groups] == ["scalars", "colour", "edges", "texture", "shape"]
    np.testing.assert_array_equal(features(store)[:4, 1:], EXPECTED)
    assert np.isnan(features(store)[4, 1:]).all() and features(store)[4, 0] == pytest.approx(3.3)
    if form != "paths":
        shutil.rmtree(folder)
    references = context_of(store)["picture"].read(0, 5)
    assert [bool(views.thumbnail(each)) for each in references] == [True] * 4 + [False]


def test_paths_are_relative_to_the_table_and_web_addresses_no_default(tmp_path):
    paths = pa.array([" a\\1.png", "./2.png", "/abs/3.png", "s3://b/4.png", "file:///5.png", "", None])
    found = ImageColumn("/table", tmp_path).references(paths.dictionary_encode()).to_pylist()
    assert found == ["/table/a/1.png", "/table/2.png", "/abs/3.png", "s3://b/4.png", "/5.png", "", ""]
    assert holds_pictures(paths)
    assert not any(
        holds_pictures(pa.array([each])) for each in ("https://example.org/1.png", "dent", 1, b"x")
    )
