"""The benchmarks' inputs. Those that are made once are kept in benchmarks/data."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PUBLIC = Path(os.environ.get("BIGCLUST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
CACHE = Path(__file__).parent / "data"


def mixture(rows, columns, components=64, seed=0, part=0):
    """Overlapping Gaussians of unequal size, each with its own spread along every axis."""
    random = np.random.default_rng(seed)
    means = random.normal(0, 6 / columns**0.4, (components, columns)).astype("f4")
    spreads = np.exp(random.normal(0, 0.4, (components, columns))).astype("f4")
    shares = random.dirichlet(np.ones(components))
    random = np.random.default_rng((seed, part))
    which = random.choice(components, rows, p=shares)
    values = random.standard_normal((rows, columns), "f4")
    for start in range(0, rows, 1 << 16):
        some = slice(start, start + (1 << 16))
        values[some] = values[some] * spreads[which[some]] + means[which[some]]
    return values


def _patches(image, stride):
    return sliding_window_view(image, (8, 8))[::stride, ::stride].reshape(-1, 64).astype("f4")


def photograph_patches():
    """All grey 8 x 8 patches of scikit-learn's two sample photographs: 531,720 rows."""
    from sklearn.datasets import load_sample_images

    return np.concatenate([_patches(image.mean(axis=2), 1) for image in load_sample_images().images])


def _neu_images():
    """The 1,800 NEU steel defect images, in class order."""
    from PIL import Image

    with zipfile.ZipFile(PUBLIC / "raw" / "neu_images.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
        return [Image.open(io.BytesIO(archive.read(name))).convert("L") for name in names]


def neu_patches(stride=3):
    """8 x 8 patches of the NEU images: 7.6 million rows at stride 3."""
    return np.concatenate([_patches(np.asarray(image), stride) for image in _neu_images()])


def neu_tokens():
    """DINOv2-small's 256 patch tokens of each NEU image at 224 pixels. It needs torch and transformers."""
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval().to(torch.bfloat16)
    pixels = np.stack([image.resize((224, 224)) for image in _neu_images()])[:, None]
    mean, deviation = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    with torch.inference_mode():
        batches = (((batch - mean) / deviation).bfloat16() for batch in torch.from_numpy(pixels).split(12))
        tokens = torch.cat([model(batch).last_hidden_state[:, 1:] for batch in batches])
    return tokens.flatten(0, 1).float().numpy()


def public(name, dtype="f8"):
    return np.load(PUBLIC / f"{name}.npz")["X"].astype(dtype)


MATRICES = {
    "mixture 2M x 32": lambda: mixture(2_000_000, 32),
    "mixture 1M x 32": lambda: mixture(1_000_000, 32),
    "mixture 1M x 128": lambda: mixture(1_000_000, 128),
    "mixture 100k x 768": lambda: mixture(100_000, 768, components=256),
    "patches 532k x 64": photograph_patches,
    "NEU patches 1.1M x 64": lambda: neu_patches(8),
    "NEU patches 7.6M x 64": neu_patches,
    "NEU tokens 461k x 384": neu_tokens,
    "Fashion-MNIST 60k x 784": lambda: public("fashion_mnist_train", "f4"),
    "birch1 100k x 2": lambda: public("birch1"),
    "steel plates 1941 x 27": lambda: public("steel_plates_zscore"),
}


def matrix(name):
    path = CACHE / f"{name.replace(' ', '_')}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        np.save(path, MATRICES[name]())
    return np.load(path)


def sse(values, centres, labels):
    """The sum of squared errors over all rows, in float64."""
    centres, labels = np.asarray(centres, "f8"), np.asarray(labels).ravel()
    step = max(1, (1 << 18) // values.shape[1])
    gaps = (values[i : i + step] - centres[labels[i : i + step]] for i in range(0, len(values), step))
    return float(sum(np.einsum("ij,ij->", gap, gap) for gap in gaps))
