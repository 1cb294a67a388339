import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
from pictures import defect, features, noise, save
from PIL import Image

from bigclust.images.files import ImageFile
from bigclust.images.pixels import decoded, reduced
from bigclust.ingest.images import describe
from bigclust.ingest.pipeline import ingest


def png(path, width, height, depth, colour, rows):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(b"\0" + row) for row in rows) + packer.flush()
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", packed) + chunk(b"IEND", b"")
    )
    return path


def tiff(path, values, order, photometric, deflate=False):
    """16 bits a sample, written by the specification rather than by Pillow."""
    content = values.astype(f"{order}u2").tobytes()
    content = zlib.compress(content) if deflate else content
    height, width, samples = np.atleast_3d(values).shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: photometric, 273: 8}
    tags |= {277: samples, 278: height, 279: len(content)}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(content))
    path.write_bytes(start + content + struct.pack(f"{order}H", len(tags)) + entries + bytes(4))
    return path


def in_8_bits(path):
    with decoded(ImageFile.at(path)) as pixels:
        return pixels / 257


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_camera_of_any_depth_gives_the_descriptors_of_8_bits(tmp_path, bits):
    for seed in range(3):
        pixels = defect(seed)[0] // (4 if seed == 1 else 1)  # A dark picture must stay dark.
        save(tmp_path / "shallow" / f"{seed}.png", pixels)
        save(tmp_path / "deep" / f"{seed}.png", pixels.astype(np.uint16) << (bits - 8))
    expected = features(ingest(tmp_path / "shallow", tmp_path / "a"))
    store = ingest(tmp_path / "deep", tmp_path / "b")
    assert np.linalg.norm(features(store) - expected) < 0.01 * np.linalg.norm(expected)
    assert features(store)[0, list(store.groups[1].columns)].any()
    assert any(f"only {bits} bits" in note for note in store.notes) == (bits < 16)
    np.testing.assert_array_equal(describe(tmp_path / "deep/1.png", like=store.layout), features(store)[1])


def test_the_depth_is_that_of_the_brightest_picture_wherever_it_lies(tmp_path):
    for number in range(70):
        save(tmp_path / "in" / f"{number:02}.png", np.full((8, 8), 4000 if number == 33 else 900, np.uint16))
    assert any("only 12 bits" in note for note in ingest(tmp_path / "in", tmp_path / "out").notes)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize(("black", "step"), [(65535, 257), (4095, 16), (65535, 16)])
def test_white_is_zero_is_no_negative(tmp_path, order, deflate, black, step):
    pixels = noise(0)
    path = tiff(tmp_path / "a.tif", black - step * pixels.astype(int), order, 0, deflate)
    np.testing.assert_allclose(in_8_bits(path), pixels, atol=1)


def test_colour_from_a_12_bit_camera_keeps_its_low_bytes(tmp_path):
    pixels = noise(0, (10, 12, 3))
    deep = pixels.astype(">u2") * 16
    paths = [png(tmp_path / "a.png", 12, 10, 16, 2, [row.astype(">u2").tobytes() for row in deep])]
    paths += [tiff(tmp_path / f"{n}.tif", deep, "<>"[n % 2], 2, deflate=n > 1) for n in range(4)]
    for path in paths:
        np.testing.assert_allclose(in_8_bits(path), pixels, atol=1, err_msg=path.name)


@pytest.mark.parametrize("shape", [(40, 60), (40, 60, 3), (1, 2400), (2400, 1)])
def test_a_reduced_picture_keeps_its_brightness_within_the_limit(shape):
    small = reduced(pixels := noise(0, shape), 600)
    assert 300 <= small.shape[0] * small.shape[1] <= 600
    assert small.mean() == pytest.approx(pixels.mean(), abs=1)


_CAPPED = """
import re, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
import dask
from bigclust.ingest.pipeline import ingest
with dask.config.set(num_workers=4):
    store = ingest(sys.argv[1], sys.argv[2])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(store.kept["unreadable"][:].tolist(), peak)
"""


def capped(source, out):
    """The reasons for unreadable rows, and the peak memory in bytes."""
    done = subprocess.run([sys.executable, "-c", _CAPPED, source, out], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reasons, peak = done.stdout.rsplit(maxsplit=1)
    return reasons, 1024 * int(peak)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_huge_pictures_and_members_are_refused_within_1_gb(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(save(tmp_path / "a.png", noise(0)), "a.png")
        archive.write(png(tmp_path / "b.png", 13_000, 13_000, 8, 0, [bytes(13_000)] * 13_000), "b.png")
        for name, megabytes in [("c.png", 1024), ("d.png", 250), ("e.png", 250), ("notes.bin", 300)]:
            with archive.open(name, "w") as member:
                for _ in range(megabytes):
                    member.write(bytes(1 << 20))
    reasons, peak = capped(tmp_path / "in.zip", tmp_path / "out")
    assert "limit is 70,000,000" in reasons and "limit of 256 MB" in reasons and "not a PNG" in reasons
    assert peak < 1e9


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("size", [(8300, 8400), (5090, 5090)])
def test_the_largest_pictures_are_described_within_1_gb(tmp_path, size):
    (tmp_path / "in").mkdir()
    Image.fromarray(noise(0, (200, 200, 3))).resize(size).save(tmp_path / "in/a.jpg")
    reasons, peak = capped(tmp_path / "in", tmp_path / "out")
    assert reasons == "['']" and peak < 1e9
