import gc
import itertools
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

gc.set_threshold(200_000)  # As in the command: compiling makes many objects, and little garbage.

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets that may not be redistributed, so live beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data sets are not beside this checkout")
    return folder


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of 2 kB, so that small inputs go through the merge tree."""
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 2048)


@pytest.fixture
def nothing_kept(monkeypatch):
    """As if no block and no bound fitted in memory."""
    monkeypatch.setattr("bigclust.engine.executor.Executor.spare_memory", lambda self: 0)


@pytest.fixture
def stored(tmp_path):
    """Write an array to a new Zarr store and return its path."""
    import zarr

    numbers = itertools.count()

    def store(values, chunks, **settings):
        path = tmp_path / f"array{next(numbers)}.zarr"
        config = {"write_empty_chunks": True} | settings.pop("config", {})
        zarr.create_array(
            path, shape=values.shape, dtype=values.dtype, chunks=chunks, config=config, **settings
        )[:] = values
        return path

    return store


@pytest.fixture
def counted():
    """Open a Zarr array so that `.store.chunks_read` counts what is fetched from it."""
    import zarr

    class Counting(zarr.storage.WrapperStore):
        chunks_read = 0

        async def get(self, key, prototype, byte_range=None):
            Counting.chunks_read += key.startswith("c/")
            return await super().get(key, prototype, byte_range)

    return lambda path: zarr.open_array(Counting(zarr.storage.LocalStore(path, read_only=True)), mode="r")


@pytest.fixture
def command():
    """Run the command line in this process. Returns a result with exit_code, stdout and stderr."""
    from click.testing import CliRunner

    from bigclust.cli import main

    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium and its driver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking hide-scrollbars"
    for flag in (
        *flags.split(),
        "disable-component-update",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver
