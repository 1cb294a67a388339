import shutil

import numpy as np
import pytest
from pictures import noise, save
from PIL import Image

from bigclust.data.feature_store import FeatureStore
from bigclust.errors import InputError
from bigclust.images.descriptors import describe_pixels
from bigclust.images.files import holds_images
from bigclust.ingest.images import describe
from bigclust.ingest.pipeline import ingest

NAMES = ["dent/1.PNG", "dent/2.bmp", "loose.png", "scratch/1.Tiff", "scratch/é 2.png"]


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(NAMES):
        save(tmp_path / "in" / "images" / name, noise(seed))
    return tmp_path / "in" / "images"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "store.zarr"


@pytest.mark.parametrize("packing", ["folder", "zip", "zip with a top folder"])
def test_paths_become_ids_and_folders_classes(folder, out, packing):
    for clutter in ("__MACOSX/dent/1.png", "dent/._1.png", ".ipynb_checkpoints/1.png"):
        save(folder / clutter, noise(9))
    (folder / "Thumbs.db").touch()
    (folder / "readme.txt").touch()
    top = "images/" if "top" in packing else ""
    if packing != "folder":
        folder = shutil.make_archive(out.parent / "all", "zip", folder.parent if top else folder)
    store = ingest(folder, out, truth="folder")
    assert holds_images(folder) and not holds_images(out)
    assert store.ids[:].tolist() == [top + name for name in NAMES]
    assert store.truth[:].tolist() == ["dent", "dent", "", "scratch", "scratch"]
    assert [group.name for group in store.groups] == ["colour", "edges", "texture", "shape"]
    assert "readme.txt" in store.notes[0] and "Thumbs" not in store.notes[0]
    np.testing.assert_array_equal(store.features[:], [describe_pixels(noise(seed)) for seed in range(5)])
    np.testing.assert_array_equal(store.features[:], [describe(path) for path in store.kept["file"][:]])


@pytest.mark.parametrize("bytes_left", [0, 20, 400])
def test_an_unreadable_image_is_listed_and_shifts_no_id(folder, out, bytes_left):
    (folder / NAMES[0]).write_bytes((folder / NAMES[0]).read_bytes()[:bytes_left])
    store = ingest(folder, out)
    assert store.ids[:].tolist() == NAMES
    assert np.isnan(store.features[0]).all() and NAMES[0] in store.notes[0]
    assert [bool(why) for why in store.kept["unreadable"][:]] == [True, False, False, False, False]
    np.testing.assert_array_equal(store.features[1], describe_pixels(noise(1)))
    with pytest.raises(InputError, match=r"Cannot describe .*1\.PNG"):
        describe(folder / NAMES[0])


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_ways_of_saving_one_image_agree(tmp_path, suffix):
    path, grey = tmp_path / f"image.{suffix}", noise(0)
    for mode in ("LA", "P", "RGB", "RGBA"):
        Image.fromarray(grey).convert(mode).save(path)
        np.testing.assert_array_equal(describe(path), describe_pixels(grey))
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(path, exif=turned)
    np.testing.assert_array_equal(describe(path), describe_pixels(grey))
    deep = grey.astype(np.uint16) * 256 + noise(1)
    np.testing.assert_array_equal(describe(save(path, deep)), describe_pixels(deep))


def test_masks_are_matched_by_name(folder, out):
    mask = np.zeros((24, 32), np.uint8)
    mask[4:10, 3:30] = 1
    save(folder / "masks" / "scratch" / "1_MASK.png", mask)
    save(folder / "masks" / "dent" / "2.png", mask[:12])
    store = ingest(folder, out, masks=folder / "masks")
    assert store.ids[:].tolist() == NAMES
    np.testing.assert_array_equal(store.features[3], describe_pixels(noise(3)[:17], mask[:17]))
    np.testing.assert_array_equal(store.features[0], describe_pixels(noise(0)))
    assert store.features[3, store.columns.index("shape_angle_cos")] > 0.4
    assert "mask has shape" in store.kept["unreadable"][:][1] and "without a mask" in store.notes[0]


def test_append_adds_only_new_images_and_refuses_a_reused_id(folder, out):
    ingest(folder, out, truth="folder")
    save(folder / "dent" / "0.png", noise(7))
    assert ingest(folder, out, append=True).ids[:].tolist() == [*NAMES, "dent/0.png"]
    store = ingest(folder, out, append=True)
    assert (store.rows, store.truth[:][-1]) == (6, "dent")
    save(folder / "loose.png", noise(8))
    with pytest.raises(InputError, match=r"another image under the id 'loose\.png'"):
        ingest(folder, out, append=True)


@pytest.mark.slow
def test_a_condition_keeps_the_notes_and_appends_as_the_store_was_made(folder, out):
    (folder / "dent/3.png").touch()
    ingest(folder, out, truth="folder", where="path like 'dent/%'")
    assert any("Unreadable" in note for note in FeatureStore.open(out).notes)
    save(folder / "dent/4.png", noise(9))
    store = ingest(folder, out, append=True, where="path like 'dent/%'")
    assert store.truth[:].tolist() == ["dent"] * 4
    assert store.kept["file"][3] == str(folder / "dent/4.png")


def test_a_condition_appends_at_the_stores_bit_depth(tmp_path, out):
    for name, top in [("bright", 4095), ("dark", 1000)]:
        save(tmp_path / name / f"{name}.png", (noise(top) / 255 * top).astype(np.uint16))
        store = ingest(tmp_path / name, out, append=True, where="path <> 'none'")
    dark = describe(tmp_path / "dark/dark.png", like=store.layout)
    np.testing.assert_array_equal(store.features[1], dark)


def test_several_sources_keep_their_names_and_links_do_not_loop(folder, out):
    (folder / "dent" / "again").symlink_to(folder / "dent")
    store = ingest([folder / "dent", folder / "scratch"], out, truth="folder")
    assert store.ids[:].tolist() == [name for name in NAMES if "/" in name]
    assert store.truth[:].tolist() == ["dent", "dent", "scratch", "scratch"]


def test_bad_input_is_named_and_writes_nothing(folder, out, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4")
    save(tmp_path / "floats" / "a.tif", noise(0).astype(np.float32))
    for source, options, message in [
        ([folder, tmp_path / "absent"], {}, "Cannot read"),
        ([folder, tmp_path / "empty"], {}, "holds no PNG"),
        (tmp_path / "cut.zip", {}, "whole zip"),
        (tmp_path / "floats", {}, "None of the images.*8 or 16 bits"),
        (folder / "dent", {"truth": "folder"}, "no class folders"),
        (folder, {"truth": "class"}, "no column"),
        (folder, {"masks": tmp_path / "floats"}, "No mask"),
        ([folder, folder], {}, "Two images"),
    ]:
        with pytest.raises(InputError, match=message):
            ingest(source, out, **options)
    assert not out.exists()


def test_a_cluster_gives_the_same_bytes_as_threads(folder, out, tmp_path):
    from distributed import Client, get_task_stream

    expected = ingest(folder, tmp_path / "threads.zarr").features[:]
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=2, processes=False, **local), get_task_stream() as tasks:
        np.testing.assert_array_equal(ingest(folder, out).features[:], expected)
    assert any("describe_images" in str(task["key"]) for task in tasks.data)
