import io
import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from pictures import features, noise, save
from PIL import Image

from bigclust.errors import InputError
from bigclust.images import views
from bigclust.images.descriptors import describe_pixels
from bigclust.ingest.dataset import open_dataset
from bigclust.ingest.images import describe
from bigclust.ingest.options import Reading
from bigclust.ingest.pipeline import ingest

WIDTH, HEIGHT = 90, 70
BOXES = {"a.1": [("dent", 20, 15, 40, 25), ("scratch", 0, 40, 85, 44)], "b": [("dent", 51, 7, 62, 70)]}


def write_voc(folder, boxes, size):
    for name, its in boxes.items():
        objects = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax>"
            f"<ymax>{d}</ymax></bndbox></object>"
            for label, a, b, c, d in its
        )
        sized = "<size><width>{}</width><height>{}</height></size>".format(*size)
        (folder / f"{name}.xml").write_text(
            f"<annotation><filename>{name}</filename>{sized}{objects}</annotation>"
        )


def write_coco(folder, boxes, size):
    labels = sorted({box[0] for its in boxes.values() for box in its})
    images = [
        {"id": n, "file_name": f"{name}.png", "width": size[0], "height": size[1]}
        for n, name in enumerate(boxes)
    ]
    annotations = [
        {
            "image_id": n,
            "category_id": labels.index(label) + 1,
            "bbox": [a, b, c - a, d - b],
            "segmentation": [[a, b, c, b, c, d, a, d]],
        }
        for n, its in enumerate(boxes.values())
        for label, a, b, c, d in its
    ]
    categories = [{"id": n, "name": label} for n, label in enumerate(labels, 1)]
    document = {"images": images[::-1], "annotations": annotations, "categories": categories}
    (folder / "coco.json").write_text(json.dumps(document))


def write_yolo(folder, boxes, size):
    labels, (w, h) = sorted({box[0] for its in boxes.values() for box in its}), size
    (folder / "data.yaml").write_text(f"names: {labels}")
    for name, its in boxes.items():
        lines = [
            f"{labels.index(label)} {(a + c) / 2 / w:.6f} {(b + d) / 2 / h:.6f} "
            f"{(c - a) / w:.6f} {(d - b) / h:.6f}"
            for label, a, b, c, d in its
        ]
        (folder / f"{name}.txt").write_text("\r\n".join(lines))


def write_labelme(folder, boxes, size):
    for name, its in boxes.items():
        shapes = [
            {"label": n, "shape_type": "rectangle", "points": [[c, d], [a, b]]} for n, a, b, c, d in its
        ]
        (folder / f"{name}.json").write_text(json.dumps({"shapes": shapes, "imagePath": f"..\\{name}.png"}))


@pytest.fixture
def frames(tmp_path):
    for seed, name in enumerate([*BOXES, "clean"]):
        save(tmp_path / "frames" / f"{name}.png", noise(seed, (HEIGHT, WIDTH)))
    return tmp_path / "frames"


@pytest.mark.parametrize("write", [write_voc, write_coco, write_yolo, write_labelme])
def test_each_format_gives_a_row_for_each_box(frames, tmp_path, write, monkeypatch):
    write(frames, BOXES, (WIDTH, HEIGHT))
    decoded, transpose = [], "PIL.ImageOps.exif_transpose"
    monkeypatch.setattr(transpose, lambda image, in_place: decoded.append(image))
    store = ingest(frames, tmp_path / "out", boxes=frames, truth="boxes")
    assert len(decoded) == len(BOXES)
    assert store.ids[:].tolist() == ["a.1.png#1", "a.1.png#2", "b.png#1"]
    assert store.truth[:].tolist() == ["dent", "scratch", "dent"]
    places = [store.kept[f"box_{part}"][:].tolist() for part in ("x", "y", "width", "height")]
    assert places == [[20, 0, 51], [15, 40, 7], [20, 85, 11], [10, 4, 63]]
    first, second = noise(0, (HEIGHT, WIDTH)), noise(1, (HEIGHT, WIDTH))
    crops = [first[7:33, 10:50], first[33:51, :], second[:, 43:70]]
    np.testing.assert_array_equal(features(store), list(map(describe_pixels, crops)))
    np.testing.assert_array_equal(features(store), list(map(describe, store.kept["file"][:])))
    assert "without a box, left out: clean.png" in store.notes[0] and "Files left" not in str(store.notes)


def test_the_boxes_may_lie_in_a_folder_called_boxes(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "boxes").mkdir()
    write_voc(tmp_path / "boxes", BOXES, (WIDTH, HEIGHT))
    dataset = open_dataset(frames, Reading(boxes="boxes", truth="boxes"), 0, lambda: str(tmp_path / "out"))
    assert dataset.columns["truth"].read(0, 3).tolist() == ["dent", "scratch", "dent"]


def test_a_polygon_gives_the_shape(frames, tmp_path):
    shapes = [
        {"label": "round", "shape_type": "circle", "points": [[40, 35], [60, 35]]},
        {"label": "long", "points": [[10, 10], [14, 8], [60, 58], [56, 60]]},
    ]
    (frames / "b.json").write_text(json.dumps({"shapes": shapes}))
    store = ingest(frames, tmp_path / "out", boxes=frames / "b.json")
    disc, streak = features(store)[:, store.columns.index("shape_axis_ratio")]
    assert disc > 0.95 and streak < 0.15


def test_faulty_annotations_are_named_and_the_rest_go_on(frames, tmp_path):
    faulty = [("dent", 95, 5, 120, 20), ("dent", "nan", 1, 5, 5), ("dent", 80, 60, 200, 200)]
    write_voc(frames, {**BOXES, "b": faulty, "gone": BOXES["b"]}, (WIDTH, HEIGHT))
    write_voc(frames, {"clean": BOXES["b"]}, (2 * WIDTH, 2 * HEIGHT))
    (frames / "cut.xml").write_text("<annotation><obj")
    store = ingest(frames, tmp_path / "out", boxes=frames)
    assert store.ids[:].tolist() == ["a.1.png#1", "a.1.png#2", "b.png#3"]
    assert store.kept["file"][:][2].endswith("#xywh=80,60,10,10")
    for named in (
        "b.png#1 (it lies outside",
        "left out: b.png#2",
        "left out: gone",
        "cut.xml",
        "drawn on 180 x 140",
    ):
        assert named in " ".join(store.notes)


def test_boxes_that_cannot_be_used_are_refused(frames, tmp_path):
    def refused(message, **options):
        with pytest.raises(InputError, match=message):
            ingest(frames, tmp_path / "out", **options)

    refused("holds no COCO", boxes=frames)
    refused("Add --boxes", truth="boxes")
    write_voc(frames, {"other": BOXES["b"]}, (WIDTH, HEIGHT))
    refused("those of other images", boxes=frames)
    write_coco(frames, BOXES, (WIDTH, HEIGHT))
    refused("as COCO and as Pascal VOC", boxes=frames)


def test_an_append_adds_the_boxes_that_were_drawn_since(frames, tmp_path):
    write_voc(frames, BOXES, (WIDTH, HEIGHT))
    ingest(frames, tmp_path / "out", boxes=frames, truth="boxes")
    write_voc(frames, {"b": [*BOXES["b"], ("hole", 1, 1, 9, 9)]}, (WIDTH, HEIGHT))
    store = ingest(frames, tmp_path / "out", boxes=frames, append=True)
    assert (store.rows, store.ids[:][-1], store.truth[:][-1]) == (4, "b.png#2", "hole")


def test_whole_frames_after_boxes_are_refused_unless_they_are_cut_out(frames, tmp_path):
    write_voc(frames, BOXES, (WIDTH, HEIGHT))
    earlier = ingest(frames, tmp_path / "earlier", boxes=frames)
    for out, options in [("out", {"like": earlier.layout}), ("earlier", {"append": True})]:
        with pytest.raises(InputError, match=r"Give --masks or --boxes or.*--boxes whole"):
            ingest(frames, tmp_path / out, **options)
    crop = save(tmp_path / "crops/a.png", noise(0, (HEIGHT, WIDTH))[7:33, 10:50])
    later = ingest(crop.parent, tmp_path / "out", like=earlier.layout, boxes="whole")
    np.testing.assert_array_equal(features(later), features(earlier)[:1])


def test_a_run_length_mask_gives_what_the_same_mask_gives_as_an_image(frames, tmp_path):
    down, across = np.indices((HEIGHT, WIDTH))
    tail = (abs(down - across // 2 - 20) < 2) & (across > 44) & (across < 56)
    mask = (np.hypot(down - 30, across - 40) < 9) | tail
    plain = np.diff([0, *(np.flatnonzero(np.diff(mask.ravel("F"))) + 1), mask.size]).tolist()
    compressed = r"jV29l12N2N2N2O0000000000000001N]ND_1:cNF]18dNH]16eNJk1010O010O010O0nX2"  # by pycocotools
    annotations = [
        {"image_id": 1, "segmentation": {"size": [HEIGHT, WIDTH], "counts": counts}}
        for counts in (plain, compressed, plain[:-1])
    ]
    document = {"images": [{"id": 1, "file_name": "b.png"}], "annotations": annotations}
    (tmp_path / "coco.json").write_text(json.dumps(document))
    store = ingest(frames, tmp_path / "out", boxes=tmp_path / "coco.json")
    expected = describe(frames / "b.png", save(tmp_path / "mask.png", mask))
    np.testing.assert_array_equal(features(store), [expected] * 2)
    assert "cannot be read, left out: b.png#3" in store.notes[0]


@pytest.mark.parametrize("write", [write_voc, write_coco, write_yolo, write_labelme])
def test_splits_that_share_file_names_keep_their_own_boxes_and_classes(tmp_path, write):
    for split, label in [("train", "dent"), ("valid", "hole")]:
        save(tmp_path / "set" / split / "images/1.png", noise(0))
        (labels := tmp_path / "set" / split / "labels").mkdir()
        write(labels, {"1": [(label, 1, 1, 9, 9)]}, (32, 24))

    def classes(images):
        store = ingest(images, tmp_path / "out", boxes=tmp_path / "set", truth="boxes", overwrite=True)
        return store.truth[:].tolist()

    assert classes(tmp_path / "set") == ["dent", "hole"]
    assert classes(tmp_path / "set/valid/images") == ["hole"]
    with pytest.raises(InputError, match=r"both have boxes for '1\.png'"):
        classes(save(tmp_path / "elsewhere/1.png", noise(0)).parent)


def test_a_coco_file_is_named_after_its_split(tmp_path):
    for split, label in [("train", "dent"), ("val", "hole")]:
        save(tmp_path / "set" / split / "1.png", noise(0))
        write_coco(tmp_path, {"1": [(label, 1, 1, 9, 9)]}, (32, 24))
        (tmp_path / "coco.json").rename(tmp_path / f"set/instances_{split}.json")
    store = ingest(tmp_path / "set", tmp_path / "out", boxes=tmp_path / "set", truth="boxes")
    assert store.truth[:].tolist() == ["dent", "hole"]


def test_lists_of_images_and_prose_are_no_yolo_boxes(frames, tmp_path):
    write_voc(frames, BOXES, (WIDTH, HEIGHT))
    (frames / "dent_train.txt").write_text("000005 -1\n000007  1\n")
    (frames / "README.txt").write_text("1. Unpack the set into a folder.")
    assert ingest(frames, tmp_path / "out", boxes=frames).rows == 3


def test_views_show_the_defect_and_its_frame(frames):
    whole = str(frames / "b.png")
    part = f"{whole}#xywh=20,15,20,10"
    defect, frame = (Image.open(io.BytesIO(view(part))) for view in (views.large_view, views.frame_view))
    assert (defect.size, frame.size) == ((40, 26), (WIDTH, HEIGHT))
    redness = np.asarray(frame, int) @ [1, 0, -1]
    assert redness[14, 20:40].mean() > 60 > abs(redness[40:]).max()
    assert views.has_frame(part) and not views.has_frame(whole)
    assert [views.thumbnail(gone) for gone in ("", f"{whole}x", f"{whole}#xywh=500,500,2,2")] == [None] * 3


@pytest.mark.slow
def test_the_boxes_of_neu_give_the_same_4189_rows_in_three_formats(shared_data, tmp_path):
    images, voc = shared_data / "raw/neu_images.zip", shared_data / "raw/neu_boxes_voc.zip"
    expected = ingest(images, tmp_path / "voc", boxes=voc, truth="boxes")
    assert (expected.rows, len(expected.classes)) == (4189, 6)
    with zipfile.ZipFile(voc) as archive:
        boxes = {
            name.removesuffix(".xml"): [
                (each.findtext("name"), *(int(edge.text) for edge in each.find("bndbox")))
                for each in ElementTree.fromstring(archive.read(name)).findall("object")
            ]
            for name in archive.namelist()
        }
    for write in (write_coco, write_yolo):
        (folder := tmp_path / write.__name__).mkdir()
        write(folder, boxes, (200, 200))
        store = ingest(images, folder / "out", boxes=folder, truth="boxes")
        assert store.truth[:].tolist() == expected.truth[:].tolist()
        np.testing.assert_array_equal(features(store), features(expected))
