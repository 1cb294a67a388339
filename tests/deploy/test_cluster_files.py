import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from cryptography import x509

import bigclust
from bigclust.deploy.connect import connected
from bigclust.deploy.files import read_cluster_file
from bigclust.deploy.keys import new_keys

CONFIGS = Path(__file__).parents[2] / "cluster_configs"


@pytest.mark.parametrize("kind", ["local", "ssh", "slurm"])
def test_the_examples_are_valid_with_every_line_uncommented(kind, tmp_path):
    head, settings = (CONFIGS / f"{kind}.yaml").read_text().split("format_version")
    (tmp_path / "all.yaml").write_text(head + "format_version" + settings.replace("\n# ", "\n"))
    assert type(read_cluster_file(tmp_path / "all.yaml")).__name__.lower() == kind


def test_a_local_file_sizes_the_cluster():
    with connected(cluster=CONFIGS / "local.yaml") as client:
        (worker,) = client.scheduler_info()["workers"].values()
    assert worker["nthreads"] == 4
    assert 0 < worker["memory_limit"] <= 8e9


def test_the_local_cluster_keeps_to_a_slurm_jobs_memory(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "700")
    with connected() as client:
        (worker,) = client.scheduler_info()["workers"].values()
    assert (worker["nthreads"], worker["memory_limit"]) == (1, 700 << 20)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: pbs", "one of local, ssh, slurm"),
        ("[", "Cannot read"),
        ("kind: local\nthreads: 2", "choose from workers, memory"),
        ("kind: local\nworkers: 0", "1 or more"),
        ("kind: local\nformat_version: 2", "format version 2"),
        ("kind: ssh\naddress: 127.0.0.1\nhosts: one", "a list"),
        ("kind: ssh\naddress: 127.0.0.1\nhosts: []", "lacks the setting 'hosts'"),
        ("kind: slurm\nwalltime: 8:00:00", "text in quotes"),  # YAML reads it as 28800.
        ((CONFIGS / "kubernetes.yaml").read_text(), "kubectl apply"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_explained(text, message, tmp_path):
    (tmp_path / "cluster.yaml").write_text(text)
    with pytest.raises(bigclust.InputError, match=message):
        read_cluster_file(tmp_path / "cluster.yaml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheduler": "absent.json"}, "nor a scheduler file"),
        ({"scheduler": "tls://127.0.0.1:1"}, "needs TLS"),
        ({"scheduler": "tls://127.0.0.1:1", "tls_cert": "a"}, "both"),
        ({"scheduler": "tls://127.0.0.1:1", "tls_cert": "a", "tls_ca_file": "b"}, "no file b"),
        ({"scheduler": "tcp://127.0.0.1:1", "tls_cert": "a", "tls_ca_file": "b"}, "not encrypted"),
        ({"scheduler": "tcp://127.0.0.1:1", "cluster": "a"}, "only one"),
        ({"tls_key": "a"}, "go with --scheduler"),
        ({"cluster": CONFIGS / "slurm.yaml"}, "pip install dask-jobqueue"),
    ],
)
def test_bad_options_are_refused_before_any_connection(options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    with pytest.raises(bigclust.InputError, match=message), connected(**options):
        pass


def test_the_kubernetes_job_ends_on_bad_input_so_that_its_cluster_is_freed():
    job = yaml.safe_load((CONFIGS / "kubernetes.yaml").read_text())
    assert job["spec"]["job"]["spec"]["restartPolicy"] == "Never"


@pytest.mark.parametrize("hours", [-48, 48])
def test_a_host_whose_clock_is_wrong_accepts_the_new_certificate(hours):
    certificate = x509.load_pem_x509_certificate(new_keys().tls_ca_file.encode())
    there = datetime.now(UTC) + timedelta(hours=hours)
    assert certificate.not_valid_before_utc < there < certificate.not_valid_after_utc
