import html
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from oracles import blobs

import bigclust
from bigclust.report import plots

MARKUP = "<img src=x onerror=console.error(1)></script>"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    values, classes = blobs(50)
    frame = pd.DataFrame(
        {
            "id": [f"{MARKUP}{row}" for row in range(200)],
            f"x{MARKUP}": values[:, 0],
            "y": values[:, 1],
            "class": np.array([MARKUP, "$a^$", "{{ 7 * 7 }}", "d"])[classes],
            "coil": [f"{MARKUP}{each}" for each in classes],
        }
    )[20:]
    out = tmp_path_factory.mktemp("report")
    bigclust.run(
        frame, out, [3, 4], id="id", truth="class", by="coil", serious="d", indices="silhouette", exact=False
    )
    return out / "report.html"


def test_users_text_stays_text_and_nothing_is_fetched(page):
    text = page.read_text()
    assert MARKUP not in text
    assert text.count(html.escape(MARKUP)) > 36
    assert "{{ 7 * 7 }}" in text
    assert all(target.startswith(("data:", "#")) for target in re.findall(r'(?:src|href)="(.*?)"', text))


def test_the_size_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for count in (1500, 15_000):
        bigclust.run(blobs(count)[0], tmp_path / str(count), 4, indices="davies_bouldin")
        sizes.append((tmp_path / str(count) / "report.html").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]


@pytest.mark.parametrize("values", [[None] * 3, [0, 0, 0], [1, 1 + 1e-15, None], [1e-300, 2, 1e300]])
def test_any_scores_are_drawn_inside_their_plot(values):
    plot = plots.by_k([2, 3, 9], [{"value": each, "low": each, "high": None} for each in values], 3)
    dots = np.array(re.findall(r"M(.*?),(.*?)h0", plot.strokes[-1]["d"]), float).reshape(-1, 2)
    assert len(dots) == 3 - values.count(None)
    assert ((dots > 0) & (dots < [plot.width, plot.height])).all()
    assert [text for _, text in plot.x.ticks()] == ["2", "4", "6", "8"]
    assert len({text for _, text in plot.y.ticks()}) == len(plot.y.ticks()) > 1


@pytest.mark.slow
def test_a_run_on_a_table_imports_no_dear_library(tmp_path):
    values, classes = blobs(20)
    pd.DataFrame({"a": values[:, 0], "b": values[:, 1], "kind": classes}).to_csv(tmp_path / "t.csv")
    code = """import sys, bigclust
assert "svm" in bigclust.run("t.csv", "out", 4, truth="kind")["classification"]["held_out"]["yardsticks"]
print(*{"matplotlib", "xarray"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "\n"


def test_a_hierarchy_is_drawn(tmp_path):
    bigclust.run(blobs(20)[0], tmp_path, 4, method="ward", indices="davies_bouldin")
    assert 'aria-label="Dendrogram"' in (tmp_path / "report.html").read_text()


def test_examples_of_images_have_thumbnails_while_the_images_last(tmp_path):
    image, random = pytest.importorskip("PIL.Image"), np.random.default_rng(0)
    (tmp_path / "images").mkdir()
    for number in range(6):
        image.fromarray(random.integers(0, 40 * number + 9, (32, 32), "u1")).save(
            tmp_path / f"images/{number}.png"
        )
    bigclust.run(tmp_path / "images", out := tmp_path / "out", 1, indices="davies_bouldin")
    assert (out / "report.html").read_text().count("data:image/jpeg") == 6
    shutil.rmtree(tmp_path / "images")
    bigclust.label(out, pd.DataFrame({"path": ["0.png"], "label": ["dark"]}))
    assert "data:image/jpeg" not in (out / "report.html").read_text()


@pytest.mark.slow
def test_chromium_opens_and_sorts_it_without_an_error(page, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    probe = """<script>addEventListener("load", () => {
      const table = document.querySelector("#clusters table");
      const sizes = () => [...table.tBodies[0].rows].map(row => row.cells[1].dataset.value).join();
      const orders = [1, 2].map(() => (table.tHead.rows[0].cells[1].click(), sizes()));
      const broken = [...document.images].filter(image => !image.naturalWidth).length;
      console.log("PROBE", ...orders, broken, document.querySelector("dd code").textContent);
    })</script>"""
    (probed := tmp_path / "probed.html").write_text(page.read_text() + probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --enable-logging=stderr --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    offline, profile = "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"
    arguments = [chromium, *flags.split(), offline, profile, probed.as_uri()]
    log = subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=True).stderr
    (message,) = [line for line in log.splitlines() if ":CONSOLE" in line]
    assert f"PROBE 50,50,50,30 30,50,50,50 0 {MARKUP}" in message
