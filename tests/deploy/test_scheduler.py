"""Real scheduler and worker processes, all on loopback."""

import http.client
import json
import runpy
import subprocess
import sys
import time
import urllib.parse
from contextlib import chdir, closing
from pathlib import Path

import distributed
import inspection_week
import numpy as np
import psutil
import pytest
from folders import digest
from oracles import blobs

import bigclust
from bigclust.deploy.connect import connected
from bigclust.engine import worker_checks
from bigclust.engine.executor import current_executor


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    dask, contact = str(Path(sys.executable).with_name("dask")), folder / "scheduler.json"
    local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", str(contact)]
    roles = [
        ["scheduler", "--port", "0"],
        *[["worker", "--no-nanny", "--nthreads", "1", "--memory-limit", "0"]] * 2,
    ]
    processes = [
        subprocess.Popen([dask, *role, *local], cwd=folder, stderr=subprocess.DEVNULL) for role in roles
    ]
    try:
        deadline = time.monotonic() + 60
        while not (contact.exists() and contact.read_text().endswith("}")) and time.monotonic() < deadline:
            time.sleep(0.1)
        address = json.loads(contact.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_scheduler_the_local_cluster_and_threads_give_the_same_bytes(
    address, command, stored, tmp_path, monkeypatch
):
    path = stored(blobs(20_000)[0].astype("f4"), (9_000, 2))
    monkeypatch.chdir(tmp_path)  # The workers have another working folder.
    bigclust.run(path.name, "threads", [3, 4])
    for name, where in [("remote", ["--scheduler", address]), ("local", ["--workers", 3, "--memory", "4GB"])]:
        assert command("run", path.name, "-k", "3,4", "-o", name, *where).exit_code == 0
        assert digest(tmp_path / name) == digest(tmp_path / "threads")


@pytest.mark.slow
def test_a_weeks_commands_write_the_same_on_two_workers_as_on_threads(
    address, command, tmp_path, monkeypatch
):
    monkeypatch.setattr("bigclust.cli.commands.is_worth_a_cluster", lambda _: False)
    inspection_week.write_inputs(tmp_path)
    results = {}
    for name, where in {"threads": [], "workers": ["--scheduler", address]}.items():
        for words in inspection_week.commands(tmp_path, tmp_path / name, where):
            result = command(*words)
            assert result.exit_code == 0, result.stderr
        results[name] = inspection_week.results(tmp_path / name, result.stdout)
    assert results["workers"] == results["threads"]
    with distributed.Client(address) as client:
        tasks = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert {"finding_clusters_task", "exporting_task", "describe_images_task"} <= set(tasks)


def test_python_uses_the_current_client(address):
    values, classes = blobs(300)
    alone = bigclust.KMeans(4).fit(values), bigclust.evaluate(values, classes), bigclust.neighbors(values)
    with distributed.Client(address) as client:
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        assert np.array_equal(bigclust.KMeans(4).fit(values).labels_, alone[0].labels_)
        assert dict(bigclust.evaluate(values, classes)) == dict(alone[1])
        assert np.array_equal(bigclust.neighbors(values).rows, alone[2].rows)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before


def test_a_stores_rows_reach_neither_the_client_nor_the_graph(address, stored, tmp_path, monkeypatch):
    import cloudpickle

    # The report and the sentinels need samples of fixed size. Any other rows would add their bytes.
    monkeypatch.setattr("bigclust.classes.sampling._SAMPLE_ROWS", 100)
    monkeypatch.setattr("bigclust.ingest.sentinels._SAMPLE_ROWS", 100)
    values, traffic = np.random.default_rng(0).random((600_000, 8)), []
    get, gather = distributed.Client.get, distributed.Client.gather

    def measured(thing):
        traffic.append(len(cloudpickle.dumps(thing)))
        return thing

    monkeypatch.setattr(
        distributed.Client, "get", lambda self, graph, *a, **k: get(self, measured(graph), *a, **k)
    )
    monkeypatch.setattr(distributed.Client, "gather", lambda *a, **k: measured(gather(*a, **k)))
    with distributed.Client(address):
        bigclust.run(stored(values, (20_000, 8)), tmp_path / "out", 3, indices="dunn,c_index,davies_bouldin")
    assert 0 < sum(traffic) < len(values)


def test_the_workflow_submits_to_a_scheduler_whose_dashboard_then_shows_it(
    address, stored, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(
        "sys.argv",
        ["", address, str(stored(blobs(100)[0].astype("f4"), (200, 2))), str(tmp_path / "out"), "4"],
    )
    runpy.run_path(str(Path(__file__).parents[2] / "workflows/existing_scheduler.py"))
    watch, verdict = capsys.readouterr().out.splitlines()
    assert verdict.startswith("k = 4")
    link = urllib.parse.urlsplit(watch.removeprefix("Watch "))
    assert link.hostname == "127.0.0.1"
    with closing(http.client.HTTPConnection(link.netloc)) as connection:
        connection.request("GET", link.path)
        assert b'"status">finished' in connection.getresponse().read()
    with distributed.Client(address) as client:
        tasks, spans = client.run_on_scheduler(
            lambda dask_scheduler: (
                list(dask_scheduler.task_prefixes),
                list(dask_scheduler.extensions["spans"].spans_search_by_name),
            )
        )
    assert "writing_rows_block" in tasks
    assert ("writing rows",) in spans


def test_a_worker_with_another_version_is_named_even_if_it_joins_late(address, tmp_path):
    (tmp_path / "zarr-2.0.dist-info").mkdir()
    (tmp_path / "zarr-2.0.dist-info/METADATA").write_text("Name: zarr\nVersion: 2.0\n")
    with distributed.Client(address) as client, pytest.MonkeyPatch.context() as patch:
        good, odd = client.nthreads()
        client.run(lambda: sys.path.insert(0, str(tmp_path)), workers=[odd])
        try:
            with pytest.raises(bigclust.InputError, match=f"worker {odd} has zarr 2.0"):
                bigclust.run(blobs(10)[0], tmp_path / "out", 2)
            patch.setattr(client, "nthreads", lambda: {good: 1})
            with worker_checks.checking(client):
                patch.undo()
                with pytest.raises(bigclust.InputError, match=f"worker {odd} has zarr 2.0"):
                    current_executor().map("adding", sum, [([1, 2],)])
        finally:
            client.run(lambda: sys.path.pop(0), workers=[odd])


def test_a_worker_that_cannot_see_the_data_is_named(address, stored):
    path = stored(blobs(10)[0], (8, 2))
    # This path leads to the store only in a process whose working folder holds it.
    with (
        chdir(path.parent),
        distributed.Client(address) as client,
        worker_checks.checking(client),
        pytest.raises(bigclust.InputError, match=r"worker tcp://127.0.0.1:\d+ cannot read the data"),
    ):
        worker_checks.require_data([bigclust.open_features(f"/proc/self/cwd/{path.name}", True)])


def test_the_local_cluster_is_on_loopback_and_admits_no_stranger():
    def listening():
        return {c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN}

    before = listening()
    with connected():
        assert {socket.ip for socket in listening() - before} == {"127.0.0.1"}
        scheduler = distributed.Client.current().scheduler.address
        for address, key in [
            (scheduler.replace("tls", "tcp"), None),
            (scheduler, distributed.Security.temporary()),
        ]:
            with pytest.raises((OSError, distributed.comm.core.FatalCommClosedError)):
                distributed.Client(address, security=key, timeout=0.5, set_as_default=False)


def test_help_imports_nothing_heavy():
    code = "import sys, bigclust.cli; print(*{'numpy', 'dask', 'numba', 'zarr'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


@pytest.mark.slow
def test_an_adaptive_cluster_without_workers_scales_up(command, stored, tmp_path):
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp://", **local) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        path, where = stored(blobs(100)[0], (200, 2)), ["--scheduler", cluster.scheduler_address]
        result = command("run", path, "-k", 4, "-o", tmp_path / "out", *where)
    assert result.exit_code == 0
    assert "Waiting for a worker" in result.stderr
