import numpy as np
import pandas as pd
import pytest
from oracles import blobs
from PIL import Image

import bigclust

LONG = "a name so long that it differs from its neighbour only at its very end, number "


@pytest.fixture(scope="package")
def names():
    """Four classes: markup, a template, Arabic, and Chinese with a backslash."""
    return ["<img src=x onerror=console.error(1)></script>", "{{ 7 * 7 }}", "خدش عميق", "裂纹\\深"]


@pytest.fixture(scope="package")
def awkward(tmp_path_factory, names):
    """A run with pictures, times, places, causes and a serious class, all awkwardly named."""
    folder, random = tmp_path_factory.mktemp("awkward"), np.random.default_rng(0)
    values, classes = (each[20:] for each in blobs(50))
    for number in range(4):
        Image.fromarray(random.integers(0, 60 * number + 9, (32, 32), "u1")).save(folder / f"{number}.png")
    frame = pd.DataFrame(
        {
            "id": [f"{names[0]}{row}" for row in range(180)],
            f"x{names[0]}": values[:, 0],
            "length_mm": values[:, 1],
            "class": np.array(names)[classes],
            "tool": np.array(names)[classes],
            "seen": pd.Timestamp("2030-01-01") + pd.to_timedelta(random.integers(0, 240, 180), "h"),
            "along": random.uniform(0, 900, 180),
            "across": random.uniform(0, 12, 180),
            "picture": [str(folder / f"{each}.png") for each in classes],
        }
    )
    roles = {"id": "id", "truth": "class", "by": "tool", "position": "along,across", "image": "picture"}
    summary = bigclust.run(frame, folder / "out", [3, 4], serious=[names[3]], exact=False, **roles)
    return summary, folder / "out/report.html", frame


@pytest.fixture(scope="package")
def many_classes(tmp_path_factory):
    """Forty classes with long names that overlap in pairs. The last is rare and serious."""
    random, classes = np.random.default_rng(0), np.r_[np.repeat(np.arange(39), 20), [39] * 6]
    frame = pd.DataFrame(random.normal(0, 9, (20, 4))[classes // 2] + random.normal(size=(len(classes), 4)))
    frame = frame.add_prefix("x").assign(kind=[f"{LONG}{each}" for each in classes])
    out = tmp_path_factory.mktemp("many")
    return bigclust.run(frame, out, truth="kind", serious=[f"{LONG}39"]), out / "report.html"
