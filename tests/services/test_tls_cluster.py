"""A scheduler and three workers on separate machines, over TLS, with an S3 server."""

import os
import select
import signal
from pathlib import Path

import inspection_week
import pandas as pd
import pytest
import zarr
from distributed import Security
from folders import digest
from site_of_machines import HEAD, SECRET, stages, until

import bigclust

pytestmark = pytest.mark.slow
DATA = "s3://defects/features.zarr"


class Cluster:
    def __init__(self, site):
        self.site, keys = site, Security.temporary()
        cert, key, contact = (site.folder / name for name in ("cert.pem", "key.pem", "scheduler.json"))
        cert.write_text(keys.tls_ca_file)
        key.write_text(keys.tls_client_key)
        tls = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
        self.words = ["--scheduler-file", contact, *tls]
        self.where = {"scheduler": contact, "tls_ca_file": cert, "tls_cert": cert, "tls_key": key}
        place = ["--host", f"tls://{HEAD}:8786", "--dashboard-address", "127.0.0.1:8787"]
        self.scheduler = site.start(0, "dask", "scheduler", *place, *self.words)
        script = Path(__file__).with_name("forking_workers.py")
        self.parents = {
            n: site.start(n, "python", script, f"tls://{HEAD}:8786", cert, key) for n in (1, 2, 3)
        }
        self.workers = {}
        until(contact.exists)

    def fill(self, machines=(1, 2, 3)):
        for machine in set(machines) - set(self.workers):
            self.parents[machine].stdin.write("\n")
            assert select.select([self.parents[machine].stdout], [], [], 120)[0], "no worker started"
            self.workers[machine] = int(self.parents[machine].stdout.readline())

    def kill(self, machine):
        os.kill(self.workers.pop(machine), signal.SIGKILL)

    def paused_run(self, job, name, **more):
        return self.site.paused_run(
            X=DATA, out=f"s3://defects/{name}", where=self.where, **job.options, **more
        )

    def result(self, name):
        self.site.s3(f"get('defects/{name}', '{name}', recursive=True)")
        return digest(self.site.folder / name)

    def result_alone(self, job):
        """A folder names its data, so only its rows and model are those of the data on a disk."""
        call = f"bigclust.run({DATA!r}, 's3://defects/s3-alone', **{job.options})"
        self.site.run("python", "-c", f"import bigclust; {call}")
        alone = self.result("s3-alone")
        for name in ("rows.zarr", "model"):
            assert alone[2]["entries"][name] == job.digest[2]["entries"][name]
        return alone


@pytest.fixture(scope="module")
def services(site, job):
    store = site.start(0, "python", "-m", "moto.server", "-H", HEAD, "-p", 9000)
    cluster = Cluster(site)
    until(lambda: f"{HEAD}:9000" in site.listening())
    site.s3(f"mkdir('defects'); s3fs.S3FileSystem().put('{job.path}', '{DATA}', recursive=True)")
    cluster.alone = cluster.result_alone(job)
    yield cluster
    for process in (store, cluster.scheduler, *cluster.parents.values()):
        site.stop(process)


@pytest.fixture
def cluster(services):
    services.fill()
    return services


def test_three_workers_and_s3_give_the_bytes_of_one_machine_and_show_no_credential(site, job, cluster):
    result = site.run("bigclust", "run", DATA, "-o", "s3://defects/plain", *job.words, *cluster.words)
    assert cluster.result("plain") == cluster.alone
    written = [path for path in (site.folder / "plain").rglob("*") if path.is_file()]
    assert not {".lock", "checkpoints"} & {path.name for path in (site.folder / "plain").iterdir()}
    assert not [
        path for path in [*written, *site.folder.glob("*.log")] if SECRET.encode() in path.read_bytes()
    ]
    assert SECRET not in result.stdout + result.stderr


def test_a_weeks_commands_write_the_same_on_three_machines_as_on_one(site, cluster):
    (folder := site.folder / "week").mkdir()
    inspection_week.write_inputs(folder)
    results = {}
    for name, where in {"one": [], "three": cluster.words}.items():
        for words in inspection_week.commands(folder, folder / name, where):
            printed = site.run("bigclust", *words).stdout
        results[name] = inspection_week.results(folder / name, printed)
    assert results["three"] == results["one"]


def test_the_default_run_outlives_a_worker_in_each_stage_and_is_worked_on_in_s3(site, job, cluster):
    (site.folder / "names.csv").write_text("cluster,label\n0,pit\n1,scratch\n")
    seen = []
    for number, stage in enumerate(
        stages(site.paused_run(X=DATA, out="s3://defects/run", where=cluster.where))
    ):
        cluster.kill(number % 3 + 1)
        cluster.fill()
        seen.append(stage)
    assert {"sampling", "indices", "writing rows"} <= set(seen)
    for words in [
        ["cut", "s3://defects/run", "-k", 3, "-o", "s3://defects/three", *cluster.words],
        ["label", "s3://defects/three", "names.csv"],
        ["predict", "s3://defects/three", DATA, "-o", "s3://defects/night", *cluster.words],
        ["export", "s3://defects/night", "-o", "s3://defects/rows/", *cluster.words],
        ["export", "s3://defects/night", "-o", "s3://defects/rows.parquet"],
    ]:
        site.run("bigclust", *words)
    site.s3("get(['defects/rows/rows-000000.parquet', 'defects/rows.parquet'], 'from-s3/')")

    bigclust.run(job.path, alone := site.folder / "auto-alone")
    bigclust.cut(alone, 3, three := site.folder / "three-alone")
    bigclust.label(three, site.folder / "names.csv")
    bigclust.predict(three, job.path, night := site.folder / "night-alone")
    for name in ("rows-000000.parquet", "rows.parquet"):
        assert pd.read_parquet(site.folder / "from-s3" / name).equals(bigclust.export(night))


def test_killing_a_worker_in_each_stage_changes_nothing(job, cluster):
    seen = []
    for number, stage in enumerate(stages(cluster.paused_run(job, "killed"))):
        cluster.kill(number % 3 + 1)
        cluster.fill()
        seen.append(stage)
    assert {"looking at the columns", "sampling", "searching", "indices", "writing rows"} <= set(seen)
    assert cluster.result("killed") == cluster.alone


def test_an_array_from_the_client_outlives_all_the_workers(site, job, cluster):
    run = site.paused_run(
        X=job.path, in_memory=True, out="from-memory", where=cluster.where, k=4, indices="dunn"
    )
    for stage in stages(run):
        if stage == "searching":
            for machine in (1, 2, 3):
                cluster.kill(machine)
            cluster.fill()
    bigclust.run(zarr.load(job.path), site.folder / "from-memory-alone", 4, indices="dunn")
    assert digest(site.folder / "from-memory") == digest(site.folder / "from-memory-alone")


def test_cutting_a_worker_off_and_adding_one_change_nothing(site, job, cluster):
    cluster.kill(3)
    try:
        for stage in stages(cluster.paused_run(job, "cut")):
            if stage == "sampling":
                cluster.fill()
            if stage == "cluster means":
                site.ip(0, "link set dev port1 nomaster")  # Its packets vanish, and nobody is told.
    finally:
        cluster.kill(1)
        site.ip(0, "link set dev port1 master eth0")
    assert cluster.result("cut") == cluster.alone


def test_on_s3_a_live_run_holds_the_lock_and_a_dead_one_does_not(site, job, cluster):
    first = cluster.paused_run(job, "resumed")
    again = ["bigclust", "run", DATA, "-o", "s3://defects/resumed", *job.words, *cluster.words]
    for stage in stages(first):
        if stage == "indices":
            assert "Another run is writing" in site.run(*again, status=2).stderr
            site.stop(first)
            break
    resumed = list(stages(cluster.paused_run(job, "resumed")))
    assert "indices" in resumed
    assert "searching" not in resumed
    assert cluster.result("resumed") == cluster.alone


def test_a_worker_that_cannot_reach_the_output_is_named(site, job, cluster):
    hidden = site.folder / "hidden"
    hidden.mkdir()
    # Only the client sees what is mounted here.
    script = f'mount -t tmpfs none {hidden} && exec "$@"'
    run = ["bigclust", "run", DATA, "-o", hidden / "out", *cluster.words]
    message = site.run("unshare", "-m", "sh", "-c", script, "-", *run, status=2).stderr
    assert "The worker tls://10.77.0.2" in message
    assert "cannot write to the output" in message
    assert not any(hidden.iterdir())
