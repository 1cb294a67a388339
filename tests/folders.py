import hashlib
import json


def digest(out):
    """Every file of a run's folder. Only the count of reads may differ between two runs of one job, and with
    it the summary's own digest in run.json."""
    files = {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    summary, record = (json.loads(files.pop(name)) for name in ("summary.json", "run.json"))
    del summary["passes"], record["entries"]["summary.json"]
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}, summary, record
