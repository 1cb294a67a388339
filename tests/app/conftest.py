import http.client
import json
import shutil
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bigclust
from bigclust.app.server import serving
from bigclust.app.session import Session

MARKUP = "<img src=x onerror=console.error(1)>"
ROWS, SKIPPED = 900, 7


@pytest.fixture(scope="session")
def defects(tmp_path_factory):
    """Three kinds. Every fifth row has a picture, whose grey is its row's number over five."""
    folder, random, rows = tmp_path_factory.mktemp("defects"), np.random.default_rng(0), np.arange(ROWS)
    values = (20 + random.normal(size=(ROWS, 3)) + 12 * np.eye(3)[rows % 3]).round(1)
    values[SKIPPED, 0] = np.nan
    for row in rows[::5]:
        Image.new("L", (16, 16), int(row // 5)).save(folder / f"{row}.png")
    return pd.DataFrame(values, columns=["length", "width", f"grey{MARKUP}"]).assign(
        defect=[f"{MARKUP}{row}" for row in rows],
        seen=pd.Timestamp("2026-03-01") + pd.to_timedelta(rows, "min"),
        coil=[f"{MARKUP}{row % 4}" for row in rows],
        image=[str(folder / f"{row}.png") if row % 5 == 0 else "" for row in rows],
    )


@pytest.fixture(scope="session")
def long_run(defects, tmp_path_factory):
    """Like a run of millions: most rows are outside its sample, and its arrays have several chunks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bigclust.engine.output._CHUNK_VALUES", 150)
        patch.setattr("bigclust.classes.sampling._SAMPLE_ROWS", 100)
        out = tmp_path_factory.mktemp("long") / "run"
        bigclust.run(defects, out, 3, id="defect", image="image", scale="none", indices="davies_bouldin")
    return out


@pytest.fixture(autouse=True)
def texts_as_of_a_long_run(monkeypatch):
    monkeypatch.setattr("bigclust.retrieval.lookup._FEW_TEXTS", 0)


@pytest.fixture
def run(long_run, tmp_path):
    return shutil.copytree(long_run, tmp_path / "run")


class Client:
    def __init__(self, address, session=None):
        self.address, self.parts, self.session = address, urlsplit(address), session

    def send(self, path, body=None, **headers):
        """A path that starts with a slash goes without the secret."""
        connection = http.client.HTTPConnection(self.parts.netloc, timeout=120)
        target = path if path.startswith("/") else self.parts.path + path
        connection.request("GET" if body is None else "POST", target, body, headers)
        response = connection.getresponse()
        response.content = response.read()
        connection.close()
        return response

    def ask(self, endpoint, **request):
        response = self.send(f"api/{endpoint}", json.dumps(request))
        assert response.status == 200, response.content
        return json.loads(response.content)

    def refusal(self, endpoint, **request):
        response = self.send(f"api/{endpoint}", json.dumps(request))
        assert response.status == 400, response.content
        return response.content.decode()

    def label(self, rows, name, **more):
        return self.ask("act", kind="label", rows=list(rows), labels=[name] * len(rows), **more)

    def name(self, family, name):
        return self.ask("act", kind="name", groups=[{"family": int(family)}], name=name)

    def all_cards(self, odd_first=False, **wanted):
        cards, cursor = [], {}
        while cursor is not None:
            page = self.ask("grid", filter=wanted, odd_first=odd_first, cursor=cursor)
            cards, cursor = cards + page["cards"], page.get("next")
        return cards

    def all_rows(self, **request):
        return [card["row"] for card in self.all_cards(**request)]

    def search(self, **request):
        started = self.ask("search", **request)
        while (rows := self.ask("progress", **started)["rows"]) is None:
            pass
        return rows

    def learnt(self):
        while (state := self.ask("state"))["n_learnt"] != state["n_acts"]:
            assert not state["problem"]
            time.sleep(0.02)
        return state


@pytest.fixture
def serve():
    """Serves a folder until the test ends. Unless it `learns`, nothing runs in the background."""
    with ExitStack() as stack:

        def start(folder, learns=False):
            session = stack.enter_context(Session(folder)) if learns else Session(folder)
            return Client(stack.enter_context(serving(session)), session)

        yield start


@pytest.fixture
def client(serve, run):
    return serve(run)


@pytest.fixture
def client_at():
    return Client


@pytest.fixture
def markup():
    return MARKUP
