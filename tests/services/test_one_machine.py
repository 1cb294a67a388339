"""A full disk, Ctrl-C, the dashboard in Chromium, and the Kubernetes file against the operator's schema."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest
import yaml
from folders import digest
from site_of_machines import stages, until

pytestmark = pytest.mark.slow


def test_a_full_disk_is_a_clear_error_and_the_run_goes_on_once_there_is_room(site, job):
    (site.folder / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=600k none disk
        "$@" 2>full.log; echo $?
        ls disk/out/checkpoints/clustering.npz
        mount -o remount,size=50m disk
        "$@" >/dev/null && cp -r disk/out after-full
    """
    run = ["bigclust", "run", job.path, "-o", "disk/out", *job.words]
    result, message = (
        site.run("unshare", "-m", "sh", "-c", script, "-", *run),
        (site.folder / "full.log").read_text(),
    )
    assert result.stdout == "1\ndisk/out/checkpoints/clustering.npz\n"
    assert "The disk is full" in message
    assert "Traceback" not in message
    assert "Going on with the interrupted run" in result.stderr
    assert digest(site.folder / "after-full") == job.digest


def test_after_ctrl_c_and_sigterm_the_command_goes_on_to_the_same_bytes(site, job):
    command = ["bigclust", "run", job.path, "-o", "interrupted", *job.words]
    for stage, how in [("finding clusters", signal.SIGINT), ("scoring the clusters", signal.SIGTERM)]:
        run = site.start(0, "env", "--default-signal=INT", *command)
        until(lambda: stage in run.log.read_text())  # noqa: B023
        run.send_signal(how)
        assert run.wait(60) == 1
        assert "Traceback" not in run.log.read_text()
    site.run(*command)
    assert digest(site.folder / "interrupted") == job.digest


def test_the_dashboard_in_chromium(site, job):
    """With BIGCLUST_SCREENSHOT set to a path, this also takes the picture for the docs."""
    run = site.paused_run(X=job.path, out="watched", where={}, k="2:7")
    for stage in stages(run):
        if stage == "writing rows":
            time.sleep(1.5)  # The client reports once a second.
            link = re.search(r"Dashboard: (\S+)", run.log.read_text())[1]
            picture = Path(os.environ.get("BIGCLUST_SCREENSHOT", site.folder / "page.png")).absolute()
            browser = [
                "chromium",
                "--headless",
                "--no-sandbox",
                "--hide-scrollbars",
                "--window-size=1250,860",
            ]
            page = site.run(*browser, "--dump-dom", f"--screenshot={picture}", link).stdout
    assert link.startswith("http://127.0.0.1:")
    assert '<span class="status">running<' in page
    assert "Stage 5 of 6" in page
    assert '<dd class="stage">labelling every row<' in page
    assert re.search(r'class="rate">[1-9][\d,]*<', page)
    assert re.search(r'class="left">about \d+ seconds?<', page)
    indices = page.split('class="indices"')[1].split("</table>")[0]
    assert "silhouette" in indices
    assert re.findall(r"<tr><td>(\d+)<", indices) == list("234567")


def test_the_kubernetes_file_follows_the_operators_schema():
    import jsonschema

    def strict(schema):
        """Kubernetes would drop a misspelt field silently."""
        if "properties" in schema:
            fields = {name: strict(each) for name, each in schema["properties"].items()}
            return {"additionalProperties": False} | schema | {"properties": fields}
        if schema.get("format") == "int-or-string":
            return {"type": ["integer", "string"]}
        return schema | {"items": strict(schema["items"])} if "items" in schema else schema

    (file,) = Path(sys.prefix, "dask-operator").rglob(
        "crds/daskjob.yaml"
    )  # `make test-services` puts it there.
    definition = yaml.load(file.read_text(), yaml.CSafeLoader)["spec"]
    job = yaml.safe_load((Path(__file__).parents[2] / "cluster_configs/kubernetes.yaml").read_text())
    (version,) = definition["versions"]
    assert (job["apiVersion"], job["kind"]) == (
        f"{definition['group']}/{version['name']}",
        definition["names"]["kind"],
    )
    schema = strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    jsonschema.validate(job["spec"], schema)
    job["spec"]["cluster"]["spec"]["worker"]["replica"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(job["spec"], schema)
