"""On moto's S3 server, on loopback, with the quirks of real ones switched on as needed."""

import logging
import threading
import uuid

import pandas as pd
import pyarrow.parquet as pq
import pytest
from oracles import blobs

import bigclust
from bigclust.data import locks

s3fs = pytest.importorskip("s3fs")
moto = pytest.importorskip("moto.server")
pytestmark = pytest.mark.slow
FRAME = pd.DataFrame(blobs(15)[0], columns=["x", "y"])


def run(out, k, **options):
    return bigclust.run(FRAME, out, k, indices="davies_bouldin", **options)


@pytest.fixture
def s3(monkeypatch):
    """`s3.refuse(request)` may return a status and an error code."""
    from werkzeug.serving import make_server

    def application(request, respond):
        if not (refusal := files.refuse(request)):
            return real(request, respond)
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond(refusal[0], [("Content-Type", "application/xml")])
        return [f"<Error><Code>{refusal[1]}</Code><Message>{refusal[1]}</Message></Error>".encode()]

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    real = moto.DomainDispatcherApplication(moto.create_backend_app)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(locks, "BEAT", 0.3)
    s3fs.S3FileSystem.clear_instance_cache()
    files = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    files.refuse, files.bucket = lambda request: None, f"b{uuid.uuid4().hex}"
    files.mkdir(files.bucket)
    yield files
    s3fs.S3FileSystem.clear_instance_cache()
    server.shutdown()


def objects(s3, name):
    found = s3.find(f"{s3.bucket}/{name}", detail=True)
    return {path: details["ETag"] for path, details in found.items() if "/." not in path}


def test_a_path_is_never_a_pattern(s3):
    run(f"s3://{s3.bucket}/run1", 4)
    first, odd = objects(s3, "run1"), f"s3://{s3.bucket}/run[1]"
    run(odd, 3)
    assert run(odd, 2, overwrite=True).k == 2
    bigclust.label(odd, pd.DataFrame({"row": [0, 1], "label": ["dent", "crack"]}))
    assert bigclust.export(odd, f"{odd}/rows.csv") == bigclust.export(odd, f"{odd}/rows/") == len(FRAME)
    assert bigclust.export(odd).cluster.nunique() == 2
    assert len(pq.read_table(s3.open(f"{odd}/rows/rows-000000.parquet"))) == len(FRAME)
    assert objects(s3, "run1") == first
    assert not [path for path in s3.find(s3.bucket) if "/." in path]


def test_denied_deletes_are_an_error_and_the_old_run_stays(s3):
    def deny(request):
        if request["REQUEST_METHOD"] == "DELETE" or "delete" in request["QUERY_STRING"]:
            return "403 Forbidden", "AccessDenied"

    run(out := f"s3://{s3.bucket}/out", 4)
    before, s3.refuse = objects(s3, "out"), deny
    with pytest.raises(OSError, match="right to write and to delete"):
        run(out, 3, overwrite=True)
    assert objects(s3, "out") == before
    s3.refuse = lambda request: None
    assert run(out, 3, overwrite=True).k == 3


def test_an_empty_folder_on_a_server_without_conditional_writes(s3):
    s3.call_s3("put_object", Bucket=s3.bucket, Key="out/", Body=b"")
    s3.refuse = lambda request: "HTTP_IF_NONE_MATCH" in request and ("501 Not Implemented", "NotImplemented")
    out = f"s3://{s3.bucket}/out"
    assert run(out, 4).k == 4
    with locks.locked(out), pytest.raises(bigclust.InputError, match="Another run"):
        run(out, 3, overwrite=True)
