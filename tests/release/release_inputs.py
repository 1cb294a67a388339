"""The generated data behind the stored files. They are stored too, as generators change between versions."""

import io
import zipfile

import numpy as np
import pandas as pd
from PIL import Image

KINDS = np.array(["crack", "dent", "stain"])
FEATURES = ["length", "width", "depth", "grey"]


def defects(n_rows, first_id, seed):
    """Three kinds, half of them labelled. One row has a missing value."""
    rng = np.random.default_rng(seed)
    kind = np.arange(n_rows) % 3
    values = 20 + 8 * np.eye(3, 4)[kind] + rng.normal(size=(n_rows, 4))
    table = pd.DataFrame(values.round(3), columns=FEATURES)
    table.loc[7, "width"] = np.nan
    table.insert(0, "defect", [f"D{first_id + row:04d}" for row in range(n_rows)])
    table["coil"] = [f"C{row // 30}" for row in range(n_rows)]
    table["seen"] = pd.date_range("2024-03-01", periods=n_rows, freq="37min") + pd.Timedelta(
        days=first_id // 30
    )
    table["kind"] = np.where(np.arange(n_rows) % 2, "", KINDS[kind])
    return table


def pictures():
    """A zip of two folders, of striped and of spotted images."""
    rng, content = np.random.default_rng(0), io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number in range(16):
            pixels = rng.integers(0, 4, (24, 24), dtype=np.uint8) * 8
            if number % 2:
                pixels[::4] = 200
            else:
                pixels[8:14, 6 + number // 2 : 16] = 230
            with archive.open(f"{'stripe' if number % 2 else 'spot'}/{number:02d}.png", "w") as member:
                Image.fromarray(pixels).save(member, "png")
    return content.getvalue()
