"""--cluster with a real sshd on two machines, and with a real one-node SLURM."""

import os
import socket
from pathlib import Path

import psutil
import pytest
import yaml
from folders import digest
from site_of_machines import BIN, HEAD, stages, until

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def adapted(site, name, **changes):
    path = site.folder / name
    path.write_text(yaml.safe_dump(yaml.safe_load((ROOT / "cluster_configs" / name).read_text()) | changes))
    return path


def commands_on(site, machines):
    found = []
    for pid in set().union(*(site.pids(site.names[machine]) for machine in machines)):
        try:
            found.append(" ".join(psutil.Process(pid).cmdline()))
        except psutil.NoSuchProcess:
            continue
    return found


@pytest.fixture(scope="module")
def ssh_file(site):
    folder = site.folder
    for key in ("host_key", "user_key"):
        site.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    (folder / "known_hosts").write_text(f"* {(folder / 'host_key.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/user_key.pub\nStrictModes no\nPidFile none\n"
    )
    Path("/run/sshd").mkdir(exist_ok=True)
    servers = [site.start(n, "/usr/sbin/sshd", "-De", "-f", folder / "sshd_config") for n in (1, 2)]
    until(lambda: all("0.0.0.0:22" in site.listening(n) for n in (1, 2)))
    options = ["-F", "none", "-i", f"{folder}/user_key", "-o", f"UserKnownHostsFile={folder}/known_hosts"]
    sizes = {"threads": 1, "memory": "2GB", "python": str(BIN / "python")}
    yield adapted(
        site, "ssh.yaml", address=HEAD, hosts=["10.77.0.2", "10.77.0.3"], ssh_options=options, **sizes
    )
    for server in servers:
        site.stop(server)


def test_ssh_workers_end_with_a_killed_run_which_then_goes_on_to_the_same_bytes(site, job, ssh_file):
    def workers():
        return [command for command in commands_on(site, (1, 2)) if "python" in command]

    run = site.paused_run(X=job.path, out="by-ssh", where={"cluster": ssh_file}, **job.options)
    next(stages(run))
    assert sum("ssh_worker" in command for command in workers()) >= 2
    assert not any("PRIVATE KEY" in command for command in commands_on(site, (0, 1, 2)))
    (port,) = (each for each in site.listening() if not each.startswith("127."))
    assert "Cannot reach" in site.run("bigclust", "demo", "--scheduler", f"tcp://{port}", status=2).stderr
    run.kill()
    until(lambda: not workers(), 30)
    site.run("bigclust", "run", job.path, "-o", "by-ssh", *job.words, "--cluster", ssh_file)
    assert digest(site.folder / "by-ssh") == job.digest
    until(lambda: not workers(), 30)


def test_a_host_without_sshd_is_named(site, job, ssh_file):
    path = site.folder / "no-sshd.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(ssh_file.read_text()) | {"hosts": ["10.77.0.4"]}))
    message = site.run("bigclust", "run", job.path, "-o", "never", "--cluster", path, status=2).stderr
    assert "No worker started on 10.77.0.4" in message
    assert "Connection refused" in message


@pytest.fixture(scope="module")
def slurm(site):
    folder, host = site.folder / "slurm", socket.gethostname().partition(".")[0]
    (folder / "spool").mkdir(parents=True)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # Unused, but slurmd wants one named.
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "slurm.conf").write_text(
        f"""ClusterName=test
        SlurmctldHost={host}({HEAD})
        AuthInfo=socket={folder}/munge
        StateSaveLocation={folder}
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        SlurmdParameters=config_overrides
        NodeName=node NodeHostname={host} NodeAddr={HEAD} CPUs=4 RealMemory=16000
        PartitionName=all Nodes=node Default=YES
        """
    )
    site.environment["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"key-file": "key", "socket": "munge", "pid-file": "munge.pid", "seed-file": "seed"}
    daemons = [
        site.start(0, "munged", "-Ff", *(f"--{option}={folder / name}" for option, name in files.items()))
    ]
    until((folder / "munge").exists)
    daemons += [site.start(0, "slurmctld", "-D"), site.start(0, "slurmd", "-D", "-N", "node")]
    until(lambda: site.run("sinfo", "-ho", "%t", status=None).stdout == "idle\n", 30)
    yield {"jobs": 2, "cores": 1, "memory": "2GB", "address": HEAD}
    for daemon in daemons:
        site.stop(daemon)


def test_the_sbatch_script_on_slurm_gives_the_same_bytes_and_leaves_no_job_or_key(site, job, slurm):
    arguments = [adapted(site, "slurm.yaml", **slurm), job.path, "-o", "by-slurm", *job.words]
    number = site.run("sbatch", "--parsable", ROOT / "workflows/run.sbatch", *arguments).stdout.strip()
    until(lambda: not site.run("squeue", "-h").stdout, 240)
    assert "Traceback" not in (site.folder / f"bigclust-{number}.log").read_text()
    assert digest(site.folder / "by-slurm") == job.digest
    shared = site.folder / ".cache/bigclust"
    assert [path.name for path in shared.iterdir()] == ["logs"]
    assert any(
        "Registered to" in log.read_text() and "tls://" in log.read_text() for log in shared.glob("logs/*")
    )


def test_a_job_that_slurm_refuses_is_explained(site, job, slurm):
    path = adapted(site, "slurm.yaml", **slurm, partition="nowhere")
    message = site.run("bigclust", "run", job.path, "-o", "never", "--cluster", path, status=2).stderr
    assert "invalid partition" in message.lower()
    assert "Traceback" not in message
