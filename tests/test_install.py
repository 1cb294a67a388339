"""Install as a stranger would, outside the checkout and with the newest dependencies, and use it.

Each interpreter installs a wheel and a git URL, with and without the extras, and runs the job and the app.
`make test-install` runs this. The interpreters are those in BIGCLUST_PYTHONS, separated like the PATH,
or else python3.11 and python3.13. The wheel has the tracked files as they are, and the URL the last commit.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import urllib.request
from pathlib import Path

import h5py
import pandas as pd
import pytest
from oracles import blobs
from PIL import Image

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = os.environ.get("BIGCLUST_PYTHONS", f"python3.11{os.pathsep}python3.13").split(os.pathsep)
EXTRAS = "delta,encoder,http,postgres,s3,slurm"
VALUES, CLASSES = blobs(50)
TABLE = pd.DataFrame(VALUES, columns=["length", "width"]).assign(kind=[f"kind {each}" for each in CLASSES])
# Nothing may lead back to the checkout or to a cache. No test gets as far as S3, and none could leave here.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PYTHON", "NUMBA", "XDG", "MPL", "AWS"))
} | {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "none",
    "AWS_SECRET_ACCESS_KEY": "none",
}
# A mount binds root too, unlike a file's mode.
READ_ONLY = """
for folder in "$1" "$HOME"; do
    mount --bind "$folder" "$folder" && mount -o remount,bind,ro "$folder" || exit 90
    touch "$folder/written" 2>/dev/null && exit 91
done
shift
exec "$@"
"""
# Those that need a server are only imported: tests/services and tests/databases have the servers.
USE_THE_EXTRAS = """
import adbc_driver_postgresql, aiohttp, dask_jobqueue, deltalake, huggingface_hub, s3fs, safetensors
import bigclust, onnx, pandas, pathlib, PIL.Image

deltalake.write_deltalake("delta", pandas.read_csv("defects.csv"))
assert bigclust.ingest_data("delta", "delta.zarr").rows == 200

make = onnx.helper
means = make.make_node("ReduceMean", ["x"], ["y"], axes=(2, 3), keepdims=0)
ends = [make.make_tensor_value_info("x", 1, ["n", 3, 16, 16])], [make.make_tensor_value_info("y", 1, None)]
graph = make.make_graph([means], "means", *ends)
onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8), "means.onnx")
pathlib.Path("images").mkdir()
PIL.Image.new("L", (16, 16)).save("images/one.png")
assert bigclust.ingest_data("images", "images.zarr", encoder="means.onnx").n_features == 3
"""


def call(*words, cwd, status=0, **variables):
    result = subprocess.run(
        list(map(str, words)), cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True
    )
    assert result.returncode == status, result.stderr[-3000:]
    return result


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, to keep an old build folder out of the wheel and a new one out of the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in call("git", "ls-files", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).exists():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "source" / name)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "./source", cwd=folder)
    shutil.rmtree(folder / "source")
    (built,) = folder.glob("bigclust-*.whl")
    return built


@pytest.fixture(scope="module", params=PYTHONS, ids=lambda python: Path(python).name)
def python(request):
    assert shutil.which(request.param), (
        f"There is no {request.param}. Name the interpreters in BIGCLUST_PYTHONS."
    )
    return request.param


def new_venv(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    call(python, "-m", "venv", folder, cwd=folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def venv(python, tmp_path_factory):
    """One that never gets the extras."""
    yield from new_venv(python, tmp_path_factory)


@pytest.fixture(scope="module")
def full_venv(python, tmp_path_factory):
    yield from new_venv(python, tmp_path_factory)


def install(venv, source):
    for package in venv.glob("lib/*/site-packages/bigclust"):
        call(venv / "bin/pip", "uninstall", "--yes", "bigclust", cwd=venv)
        shutil.rmtree(package, ignore_errors=True)  # What Numba compiled would stay.
    call(venv / "bin/pip", "install", "--no-compile", source, cwd=venv)


def run_the_main_job(venv, folder, wrapper=(), **variables):
    TABLE.to_csv(folder / "defects.csv", index=False)
    job = shlex.split("run defects.csv -o out --truth kind --json")
    result = call(*wrapper, venv / "bin/bigclust", *job, cwd=folder, **variables)
    summary = json.loads(result.stdout)
    assert (summary["k"], summary["indices"]["adjusted_rand"]["value"]) == (4, 1)
    assert "kind 3" in (folder / "out/report.html").read_text()
    progress = re.compile(r"Dashboard: |.* spent, ")
    assert [line for line in result.stderr.splitlines() if not progress.match(line)] == []

    words = [*wrapper, venv / "bin/bigclust", "review", "out", "--no-browser"]
    with subprocess.Popen(
        words, cwd=folder, env=ENVIRONMENT | variables, stdout=subprocess.PIPE, text=True
    ) as app:
        try:
            use_the_app(app.stdout.readline().split()[-1])
        finally:
            app.terminate()
            app.communicate()
    assert app.returncode == 0


def use_the_app(address):
    """Every file of the page is served, and the server knows the run."""
    assert address.startswith("http://127.0.0.1:")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for name in call("git", "ls-files", cwd=ROOT / "bigclust/app/static").stdout.split():
        assert direct.open(address + name).read()
    asking = urllib.request.Request(f"{address}api/state", b"{}", {"Content-Type": "application/json"})
    assert "kind 3" in direct.open(asking).read().decode()


def test_from_a_git_url(venv, tmp_path):
    install(venv, f"git+{ROOT.as_uri()}")
    run_the_main_job(venv, tmp_path)


def test_from_a_wheel_in_a_read_only_place_without_a_home(venv, wheel, tmp_path):
    install(venv, wheel)
    (home := tmp_path / "home").mkdir()
    private = ["unshare", "--mount", *["--map-root-user"] * bool(os.getuid())]
    run_the_main_job(venv, tmp_path, [*private, "sh", "-c", READ_ONLY, "-", venv], HOME=str(home))
    assert not list(venv.rglob("*.nbi"))


@pytest.mark.parametrize("source", ["git", "wheel"])
def test_with_the_extras(full_venv, wheel, source, tmp_path):
    # The pip that comes with Python 3.11 wants a host in a named requirement's URL.
    url = wheel.as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"
    install(full_venv, f"bigclust[{EXTRAS}] @ {url}")
    run_the_main_job(full_venv, tmp_path)
    (tmp_path / "extras.py").write_text(USE_THE_EXTRAS)
    call(full_venv / "bin/python", "extras.py", cwd=tmp_path)


@pytest.fixture
def base(venv, wheel):
    if not (venv / "bin/bigclust").exists():
        install(venv, wheel)
    return venv / "bin/bigclust"


def test_the_base_install_reads_every_kind_of_table(base, tmp_path):
    TABLE[:10].to_excel(tmp_path / "a.xlsx", index=False)
    TABLE[10:30].to_parquet(tmp_path / "b.parquet", index=False)
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file.update(length=VALUES[30:70, 0], width=VALUES[30:70, 1], kind=list(TABLE.kind[30:70]))
    result = call(base, *shlex.split("ingest a.xlsx b.parquet c.h5 -o all.zarr --json"), cwd=tmp_path)
    assert json.loads(result.stdout)["rows"] == 70


def test_the_base_install_reads_images(base, tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("L", (16, 16)).save(tmp_path / "images/one.png")
    result = call(base, *shlex.split("ingest images -o all.zarr --json"), cwd=tmp_path)
    assert json.loads(result.stdout)["n_features"] == 475


@pytest.mark.parametrize(
    ("extra", "line"),
    [
        ("s3", "run s3://bucket/features.zarr -o out"),
        ("encoder", "run images -o out --encoder resnet18"),
        ("slurm", "demo --cluster slurm.yaml"),
    ],
)
def test_a_missing_part_says_how_to_install_it_without_a_checkout(base, tmp_path, extra, line):
    (tmp_path / "images").mkdir()
    Image.new("L", (16, 16)).save(tmp_path / "images/one.png")
    shutil.copy(ROOT / "cluster_configs/slurm.yaml", tmp_path)
    message = call(base, *shlex.split(line), cwd=tmp_path, status=2).stderr
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][extra]
    packages = [re.match(r"[\w-]+", requirement)[0] for requirement in needed]
    assert shlex.split(message.partition("pip install")[2]) in (packages, [f"bigclust[{extra}]"]), message
