"""Four machines on a switch, as network namespaces with no route to anywhere else."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

HEAD = "10.77.0.1"
BIN = Path(sys.executable).parent
SECRET = "dummy-secret-4711"
ENVIRONMENT = {
    "PATH": f"{BIN}:/usr/sbin:/usr/bin:/sbin:/bin",
    # They choose BLAS's routines, and so the last bits, which are compared with those of this process.
    **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
    "PYTHONPATH": str(Path(__file__).parents[2]),  # this checkout, whichever is installed
    "AWS_ENDPOINT_URL": f"http://{HEAD}:9000",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # Dask's defaults take up to five minutes to give up a silent worker.
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "8s",
}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


class Site:
    """Machine 0 is the head. Machine n has the address 10.77.0.(n + 1)."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.names = [f"bigclust-{os.getpid()}-{number}" for number in range(4)]
        self.environment = ENVIRONMENT | {"HOME": str(folder)}

    def build(self):
        for name in self.names:
            subprocess.run(["ip", "netns", "add", name], check=True)
        self.ip(0, "link add name eth0 type bridge")
        for number, name in enumerate(self.names):
            if number:
                self.ip(0, f"link add name port{number} type veth peer name eth0 netns {name}")
                self.ip(0, f"link set dev port{number} master eth0 up")
            self.ip(number, f"address add 10.77.0.{number + 1}/24 dev eth0")
            self.ip(number, "link set dev eth0 up")
            self.ip(number, "link set dev lo up")

    def tear_down(self):
        for process in self.processes:
            self.stop(process)
        for name in self.names:
            for pid in self.pids(name):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            subprocess.run(["ip", "netns", "delete", name], check=False)

    def pids(self, name):
        listing = subprocess.run(["ip", "netns", "pids", name], capture_output=True, text=True, check=False)
        return set(map(int, listing.stdout.split()))

    def ip(self, machine, words):
        subprocess.run(["ip", "-n", self.names[machine], *words.split()], check=True)

    def _on(self, machine, command):
        return ["ip", "netns", "exec", self.names[machine], *map(str, command)]

    def start(self, machine, *command):
        log = self.folder / f"{len(self.processes)}-{Path(command[0]).name}.log"
        with log.open("w") as stderr:
            process = subprocess.Popen(
                self._on(machine, command),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                bufsize=1,
                cwd=self.folder,
                env=self.environment,
                start_new_session=True,
            )
        process.log = log
        self.processes.append(process)
        return process

    def stop(self, process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def run(self, *command, status=0):
        result = subprocess.run(
            self._on(0, command),
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self.environment,
            timeout=150,
            check=False,
        )
        assert status in (None, result.returncode), result.stderr[-3000:]
        return result

    def listening(self, machine=0):
        lines = subprocess.check_output(self._on(machine, ["ss", "-Hltn"]), text=True).splitlines()
        return {line.split()[3] for line in lines}

    def s3(self, call):
        self.run("python", "-c", f"import s3fs; s3fs.S3FileSystem().{call}")

    def paused_run(self, **arguments):
        """A run that stops once in each stage. It prints the stage's name, and goes on when sent a line."""
        return self.start(
            0, "python", Path(__file__).with_name("pausing_client.py"), json.dumps(arguments, default=str)
        )


def stages(run):
    for line in run.stdout:
        yield line.strip()
        run.stdin.write("\n")
    assert run.wait() == 0, run.log.read_text()[-3000:]
