"""Only the page that has the printed link gets anything."""

import json
import re
import stat
import threading
import types
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

ACT = json.dumps({"kind": "label", "rows": [1], "labels": ["dent"]})
REQUESTS = [("", None), ("main.js", None), ("pictures/0/small", None), ("api/about", "{}"), ("api/act", ACT)]


def test_it_listens_on_loopback_alone_and_each_start_has_its_own_secret(serve, long_run):
    one, other = serve(long_run).parts, serve(long_run).parts
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [ip for ip, port in listening if port == one.port] == ["127.0.0.1"]
    assert one.path != other.path
    assert len(one.path) > 32


def test_nothing_is_served_without_the_secret_or_to_another_site(client, run):
    secret = client.parts.path.strip("/")
    for path, body in REQUESTS:
        refused = [
            client.send(f"/{path}", body),
            client.send(f"/{secret[:-1]}/{path}", body),
            client.send(path, body, Origin="http://site.invalid"),
            client.send(path, body, Origin=f"http://127.0.0.1:{client.parts.port + 1}"),
            client.send(path, body, Host="site.invalid"),
        ]
        assert {response.status for response in refused} <= {403, 405}
        assert not any(secret.encode() in response.content for response in refused)
    assert not (run / "labels.json").exists()
    for path, body in REQUESTS:  # as through a tunnel
        response = client.send(path, body, Host="localhost:9000", Origin="http://localhost:9000")
        assert response.status == 200
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        assert "Set-Cookie" not in response.headers


def test_it_serves_no_file_but_its_own(client):
    for path in ("../server.py", "..%2Fserver.py", "summary.json", "absent.js", "pictures/..%2F0.png/small"):
        assert client.send(path).status == 404
    assert client.send("pictures/900/small").status == 400
    assert client.send("api/grid", "{").status == 400


def test_the_page_needs_nothing_from_elsewhere_and_writes_no_markup(client):
    sources = {
        file.name: file.read_text() for file in Path(__file__).parents[2].glob("bigclust/app/static/*")
    }
    assert len(sources) > 10
    for name, source in sources.items():
        assert client.send(name).content.decode() == source
        assert not re.search(r"https?://(?!www.w3.org/2000/svg)|(inner|outer|Adjacent)HTML", source)


def test_the_browser_is_given_a_private_file_and_not_the_secret(command, long_run, client_at, monkeypatch):
    opened, seen = threading.Event(), {}

    def browse(uri):
        page = Path(urlsplit(uri).path)
        address = re.search('url=(.*)"', page.read_text())[1]
        seen.update(uri=uri, address=address, mode=stat.S_IMODE(page.parent.stat().st_mode))
        seen["status"] = client_at(address).send("").status
        opened.set()

    def interrupted(_):
        opened.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr("bigclust.app.command.time", types.SimpleNamespace(sleep=interrupted))
    monkeypatch.setattr("webbrowser.open", browse)
    output = command("review", long_run).stdout
    assert seen["address"] in output
    assert (seen["status"], seen["mode"]) == (200, 0o700)
    assert urlsplit(seen["address"]).path not in seen["uri"]
    seen.clear()
    assert "Review at" in command("review", long_run, "--no-browser").stdout
    assert not seen


@pytest.mark.parametrize("port", ["taken", 65536, -1])
def test_a_port_that_cannot_be_used_is_named(command, serve, long_run, port):
    port = serve(long_run).parts.port if port == "taken" else port
    result = command("review", long_run, "--port", port, "--no-browser")
    assert result.exit_code == 2
    assert "--port" in result.stderr
    assert str(port) in result.stderr


def test_a_folder_that_is_no_run_is_named(command, tmp_path):
    result = command("review", tmp_path, "--no-browser")
    assert (result.exit_code, "no finished run" in result.stderr) == (2, True)
