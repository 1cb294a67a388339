import numpy as np
import pytest
from pictures import defect, features, save

from bigclust.errors import InputError
from bigclust.images.descriptors import describe_pixels
from bigclust.images.discovery import list_frames
from bigclust.images.pairing import folder_classes, folder_of, pair
from bigclust.ingest.pipeline import ingest

KINDS = ("scratch", "spot")


@pytest.fixture
def mvtec(tmp_path):
    for number in range(2):
        for kind in (*KINDS, "good"):
            pixels, mask = defect(number, kind)
            save(tmp_path / f"mvtec/test/{kind}/{number:03}.png", pixels)
            if kind == "good":
                save(tmp_path / f"mvtec/train/good/{number:03}.png", pixels[::-1])
            else:
                save(tmp_path / f"mvtec/ground_truth/{kind}/{number:03}_mask.png", mask)
    return tmp_path / "mvtec"


@pytest.mark.parametrize("named", [False, True])
def test_the_masks_of_mvtec_are_no_rows_and_find_their_images(mvtec, tmp_path, named):
    store = ingest(mvtec, tmp_path / "out", truth="folder", masks=mvtec / "ground_truth" if named else None)
    assert store.truth[:].tolist() == ["good"] * 2 + ["scratch"] * 2 + ["spot"] * 2 + ["good"] * 2
    assert np.isnan(store.kept["box_width"][:]).tolist() == [True] * 2 + [False] * 4 + [True] * 2
    pixels, mask = defect(0, "spot")
    top, left = np.argwhere(mask).min(axis=0)
    assert store.kept["file"][:][4].endswith(f"test/spot/000.png#xywh={left},{top},13,13")
    crop = np.s_[top - 9 : top + 22, left - 9 : left + 22]
    np.testing.assert_array_equal(features(store)[4], describe_pixels(pixels[crop], mask[crop]))


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("{kind}/Imgs/{n}.jpg", "{kind}/Imgs/{n}.png"),
        ("steel_segmentation/{kind}/{n}.jpg", "steel_segmentation/{kind}/{n}.png"),
        ("{kind}/Part{n}.jpg", "{kind}/Part{n}_label.bmp"),
        ("{kind}/{n}.png", "{kind}/{n}_GT.png"),
        ("{kind}/{n}.png", "{kind}/mask_{n}.jpg"),
        ("images/{kind}/{n}.png", "masks/{kind}/{n}.png"),
        ("{kind}/images/{n}.png", "{kind}/Label/{n}_label.png"),
        ("Data/Images/{kind}/{n}.JPG", "Data/Masks/{kind}/{n}.png"),
        ("JPEGImages/{kind}/{n}.jpg", "SegmentationClass/{kind}/{n}.png"),
    ],
)
def test_masks_are_found_however_a_set_lays_them_out(tmp_path, picture, mask):
    places = [{"kind": kind, "n": n} for kind in KINDS for n in range(2)]
    for place in places:
        for pattern, pixels in zip((picture, mask), defect(place["n"], place["kind"]), strict=True):
            save(tmp_path / pattern.format(**place), pixels)
    frames, _ = list_frames([tmp_path])
    classes = folder_classes(frames.names())
    found = [(frame.name, frame.mask.name, classes[folder_of(frame.name)]) for frame in frames]
    assert found == [(picture.format(**place), mask.format(**place), place["kind"]) for place in places]


def test_photographs_named_like_masks_and_binary_data_stay_rows(tmp_path):
    for name in ("label/1.png", "dent/1.png", "dent/1.jpg", "dent/1_mask.png"):
        save(tmp_path / "photos" / name, defect(0)[0])
    for name in ("masks/1.png", "masks/2.png", "other/3.png"):
        save(tmp_path / "maps" / name, defect(0)[1])
    assert len(list_frames([tmp_path / "photos"])[0]) == 4
    assert len(list_frames([tmp_path / "maps"])[0]) == 3


def test_a_mask_never_goes_to_another_class_or_an_ambiguous_image():
    assert pair(["good/5.png", "scratch/4.png"], ["scratch/5_mask.png", "scratch/4_mask.png"]) == {1: 1}
    assert pair(["a/1.png", "b/1.png"], ["1.png"]) == {}
    assert pair(["images/train/1.jpg", "images/val/1.jpg"], ["val/1.png", "train/1.png"]) == {0: 1, 1: 0}


def test_the_folder_of_images_may_be_named_as_that_of_the_masks(mvtec):
    assert list(list_frames([mvtec], masks=mvtec)[0]) == list(list_frames([mvtec])[0])


def test_masks_among_later_images_are_applied_only_if_the_earlier_had_some(mvtec, tmp_path):
    earlier = ingest(mvtec / "test", tmp_path / "earlier")
    later = ingest(mvtec, tmp_path / "later", like=earlier.layout)
    assert later.rows == 8
    np.testing.assert_array_equal(features(later)[:6], features(earlier))


def test_two_masks_for_one_image_are_refused(mvtec):
    save(mvtec / "ground_truth/spot/000.png", defect(0)[1])
    with pytest.raises(InputError, match=r"two masks for 'test/spot/000\.png'"):
        list_frames([mvtec], masks=mvtec / "ground_truth")


def test_a_split_is_no_class():
    assert folder_classes(["train/dent/1.png", "test/dent/1.png"]) == {
        "train/dent": "dent",
        "test/dent": "dent",
    }


@pytest.mark.slow
def test_the_magnetic_tiles_are_392_rows_of_five_classes(shared_data, tmp_path):
    store = ingest(shared_data / "raw/magnetic_tile.zip", tmp_path / "out", truth="folder")
    assert (store.rows, len(store.classes)) == (392, 5) and not np.isnan(features(store)).any()
