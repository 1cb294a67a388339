"""Retrieval quality and extraction speed of the image descriptors, beside the same done with OpenCV.

python benchmarks/images.py quality IMAGES    a folder or zip with a folder for each class
python benchmarks/images.py speed IMAGES      needs opencv-python-headless; 8-bit images up to 362 x 362
"""

import argparse
import functools
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

from bigclust.images.descriptors import GROUPS, colour, describe_pixels, edges, shape, texture
from bigclust.images.frames import FileList
from bigclust.images.pixels import decoded
from bigclust.ingest.pipeline import ingest


def quality(source):
    with tempfile.TemporaryDirectory() as folder:
        store = ingest(source, Path(folder, "store.zarr"), truth="folder")
        features, classes = store.features[:].astype(float), np.unique(store.truth[:], return_inverse=True)[1]
    squared = {}
    for group in store.groups:
        values = features[:, group.columns]
        if group.has_own_units:
            values = values / np.where(values.std(axis=0) > 0, values.std(axis=0), 1)
        squared[group.name] = pdist(values, "sqeuclidean") / values.var(axis=0).sum()
    print(f"{'group':8} nearest neighbour  precision of 20")
    for name, distances in (squared | {"all": sum(squared.values())}).items():
        matrix = squareform(distances)
        np.fill_diagonal(matrix, np.inf)
        hits = classes[np.argsort(matrix, axis=1, kind="stable")[:, :20]] == classes[:, None]
        print(f"{name:8} {hits[:, 0].mean():17.4f} {hits.mean():16.4f}")


class OpenCV:
    """The same descriptors from OpenCV and NumPy calls, in float32, with every table built once."""

    def __init__(self, example, folded):
        import cv2

        height, width = example.shape[:2]
        self.decoding = cv2.IMREAD_GRAYSCALE if example.ndim == 2 else cv2.IMREAD_COLOR_RGB
        cv2.setNumThreads(1)  # Images are spread over the cores instead.
        self.cv = cv2
        self.bins = colour._hmmd_bins(
            np.indices((256,) * 3, np.uint8).reshape(3, 1, -1).transpose(1, 2, 0).copy()
        )
        y, x = np.indices((height, width)).reshape(2, -1)
        plane = np.array([np.ones(x.size), x - x.mean(), y - y.mean()])
        self.plane = (plane / np.linalg.norm(plane, axis=1, keepdims=True)).astype(np.float32)
        self.half = max(1, int((height * width / edges.WANTED_BLOCKS) ** 0.5 / 2))
        self.blocks = height // (2 * self.half), width // (2 * self.half)
        down, across = (np.searchsorted(np.arange(1, 4) * n // 4, np.arange(n), "right") for n in self.blocks)
        self.cells = 6 * (4 * down[:, None] + across)
        self.responses = self.folded_responses if folded else self.full_responses
        self.folds, self.bank = [], []
        for fold in texture._folds(height, width):
            size = np.prod(fold.shape), height * width
            self.folds.append((fold.shape, csr_array((fold.gains, (fold.targets, fold.sources)), size, "c8")))
            gains = np.zeros((fold.shape[0], height * width, 2), np.float32)
            gains[fold.targets // np.prod(fold.shape[1:]), fold.sources] = fold.gains[:, None]
            self.bank += list(gains.reshape(-1, height, width, 2))

    def from_bytes(self, content):
        return self(self.cv.imdecode(np.frombuffer(content, np.uint8), self.decoding))

    def __call__(self, pixels):
        grey = pixels if pixels.ndim == 2 else self.cv.cvtColor(pixels, self.cv.COLOR_RGB2GRAY)
        real = grey.astype(np.float32)
        level = real - (self.plane @ real.ravel() @ self.plane).reshape(real.shape)
        parts = self.colour(pixels), self.edges(grey), self.texture(grey, level), self.shape(level)
        return np.concatenate(parts, dtype=np.float32)

    def colour(self, pixels):
        cv = self.cv
        if pixels.ndim == 2:
            bins = cv.LUT(pixels, colour._GREY_BINS)
        else:
            bins = self.bins.take(cv.cvtColor(pixels, cv.COLOR_RGB2BGRA).view(np.uint32)[..., 0] & 0xFFFFFF)
        counts, window = np.zeros(256), np.ones((8, 8), np.uint8)
        for value in np.flatnonzero(cv.calcHist([bins], [0], None, [256], [0, 256])).tolist():
            near = cv.dilate((bins == value).view(np.uint8), window, anchor=(0, 0))
            counts[value] = cv.countNonZero(near[:-7, :-7])
        return np.sqrt(counts / bins[:-7, :-7].size)

    def edges(self, grey):
        half, (rows, columns) = self.half, self.blocks
        sums = self.cv.boxFilter(grey, self.cv.CV_32F, (half, half), anchor=(0, 0), normalize=False)
        a, b, c, d = (
            sums[y :: 2 * half, x :: 2 * half][:rows, :columns] for y in (0, half) for x in (0, half)
        )
        strength = np.abs(
            [a - b + c - d, a + b - c - d, 2**0.5 * (a - d), 2**0.5 * (b - c), 2 * (a - b - c + d)]
        )
        kinds = np.where(strength.max(axis=0) >= edges.THRESHOLD * half**2, strength.argmax(axis=0), 5)
        counts = np.bincount((self.cells + kinds).ravel(), minlength=96).reshape(16, 6)
        roots = np.sqrt(edges._AVERAGES @ (counts[:, :5] / counts.sum(axis=1, keepdims=True)))
        roots[-1] *= edges.WHOLE_WEIGHT
        return roots.ravel()

    def full_responses(self, spectrum):
        return (self.cv.idft(spectrum * gains) for gains in self.bank)

    def folded_responses(self, spectrum):
        for grids, matrix in self.folds:
            yield from map(self.cv.idft, (matrix @ spectrum.view("c8").ravel()).view("f4").reshape(*grids, 2))

    def texture(self, grey, level):
        cv = self.cv
        responses = self.responses(cv.dft(level, flags=cv.DFT_COMPLEX_OUTPUT))
        moments = np.array([cv.meanStdDev(np.abs(response.view("c8"))) for response in responses])
        return np.concatenate([np.ravel(cv.meanStdDev(grey)), np.log(moments.T.ravel() + texture.FLOOR)])

    def shape(self, level):
        cv = self.cv
        smooth = cv.blur(level, (3, 3), borderType=cv.BORDER_REPLICATE)
        levels = cv.normalize(smooth, None, 0, 255, cv.NORM_MINMAX, cv.CV_8U)
        counts = cv.calcHist([levels], [0], None, [256], [0, 256])
        median = int(np.searchsorted(counts.cumsum(), levels.size / 2))
        _, mask = cv.threshold(cv.absdiff(levels, median), 0, 1, cv.THRESH_OTSU)
        contours, tree = cv.findContours(mask, cv.RETR_CCOMP, cv.CHAIN_APPROX_NONE)
        outer = [c for c, up in zip(contours, tree[0, :, 3].tolist(), strict=True) if up < 0]
        outer = [c for c in outer if len(c) >= shape.SHORTEST_OUTLINE] or [c for c in outer if len(c) > 3]
        return self.measures(outer)

    def measures(self, contours):
        """All the contours at once, so that only the hull costs a call for each."""
        sizes = np.array([len(contour) for contour in contours])
        ends = sizes.cumsum()
        starts, region = ends - sizes, np.repeat(np.arange(len(sizes)), sizes)
        before, after = np.arange(-1, ends[-1] - 1), np.arange(1, ends[-1] + 1)
        before[starts], after[ends - 1] = ends - 1, starts
        points = np.concatenate(contours)[:, 0]
        points = points + points.take(before, axis=0) + points.take(after, axis=0)
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        hull = np.array([self.cv.arcLength(self.cv.convexHull(points[a:b]), True) for a, b in spans])
        total = functools.partial(np.add.reduceat, indices=starts)
        x, y = points.T.astype(float, order="C")
        sides = np.sqrt((x - x[before]) ** 2 + (y - y[before]) ** 2)
        perimeter, area = total(sides), abs(total(x[before] * y - x * y[before])) / 2
        weights = (sides + sides[after]) / 2 / perimeter[region]
        x, y = x - total(weights * x)[region], y - total(weights * y)[region]
        xx, xy, yy = total(weights * x * x) + 0.75, total(weights * x * y), total(weights * y * y) + 0.75
        whitened = yy[region] * x * x - 2 * xy[region] * x * y + xx[region] * y * y
        variances = [
            total(weights * s) / total(weights * np.sqrt(s)) ** 2 - 1 for s in (x * x + y * y, whitened)
        ]
        trace, gap = xx + yy, np.hypot(xx - yy, 2 * xy)
        ratios = (
            hull / perimeter,
            np.sqrt((trace - gap) / (trace + gap)),
            2 * np.sqrt(np.pi * area) / perimeter,
        )
        return np.array([*ratios, *variances, (xx - yy) / (2 * trace), -xy / trace]) @ sizes / sizes.sum()


def read_pixels(file):
    with decoded(file) as pixels:
        return pixels


def speed(source, every, threads, repeats):
    files = list(FileList.of(source).split()[0])[::every]
    images = [read_pixels(file) for file in files]
    peers = {
        "OpenCV, full-size responses": OpenCV(images[0], folded=False),
        "OpenCV, with bigclust's folding": OpenCV(images[0], folded=True),
    }
    ours = np.array([describe_pixels(image) for image in images])
    for name, peer in peers.items():
        gaps = abs(np.array([peer(image) for image in images]) - ours)
        print(f"{name}: difference from bigclust, median / 99th percentile / largest of each image's worst")
        for group in GROUPS:
            print(
                f"  {group.name:8}", np.percentile(gaps[:, group.columns].max(axis=1), [50, 99, 100]).round(5)
            )

    from_pixels = {"bigclust": describe_pixels, **peers}
    from_files = {"bigclust": lambda file: describe_pixels(read_pixels(file))} | {
        name: lambda file, peer=peer: peer.from_bytes(file.read()) for name, peer in peers.items()
    }
    for title, ways, items in (("From pixels", from_pixels, images), ("From files", from_files, files)):
        times = {name: [] for name in ways}
        for _ in range(repeats):
            for name, way in ways.items():
                times[name].append(seconds_on_threads(way, items, threads))
        print(f"{title}, {len(items)} images, {threads} threads, median of {repeats}")
        for name, seconds in times.items():
            ratio = statistics.median(seconds) / statistics.median(times["bigclust"])
            print(f"  {name:32} {len(items) / statistics.median(seconds):6.0f} images/s  {ratio:5.2f}x")

    whole = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder, dask.config.set(num_workers=threads):
            start = time.perf_counter()
            rows = ingest(source, Path(folder, "store.zarr")).rows
            whole.append(rows / (time.perf_counter() - start))
    print(f"ingest, with listing and writing: {statistics.median(whole):.0f} images/s")


def seconds_on_threads(function, items, threads):
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        list(pool.map(lambda first: [function(item) for item in items[first::threads]], range(threads)))
        return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["quality", "speed"])
    parser.add_argument("images")
    parser.add_argument("--every", type=int, default=6, help="time every nth image")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if options.measure == "quality":
        quality(options.images)
    else:
        speed(options.images, options.every, options.threads, options.repeats)
