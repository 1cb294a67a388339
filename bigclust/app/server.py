"""The web server. It listens on loopback alone, and every path starts with a secret.

The secret is not a cookie, because a browser sends a host's cookies to all its ports, and so to other users'
servers.
"""

import asyncio
import json
import logging
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from socket import socket
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler

from bigclust.app.pictures import VIEWS
from bigclust.app.requests import arguments_for
from bigclust.app.service import ENDPOINTS, Service
from bigclust.app.session import Session
from bigclust.data.locations import public_name
from bigclust.errors import InputError
from bigclust.records import plain

_LOOPBACK = "127.0.0.1"
_HOSTS = (_LOOPBACK, "localhost", "[::1]")  # at any port, which a tunnel may change
_MOST_BYTES = 16 << 20  # of a request: labels for some hundred thousand rows
_THREADS = 4
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_log = logging.getLogger("bigclust")


@dataclass(frozen=True)
class _Site:
    service: Service
    secret: str
    answering: ThreadPoolExecutor
    drawing: ThreadPoolExecutor  # of their own, so that a label never waits for pictures


class _Guarded(RequestHandler):
    def initialize(self, site: _Site) -> None:
        self.site = site

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        request = self.request
        knows_secret = secrets.compare_digest(request.path.split("/")[1].encode(), self.site.secret.encode())
        is_own_page = request.headers.get("Origin") in (None, f"http://{request.host}")
        if not (knows_secret and is_own_page and request.host_name in _HOSTS):
            raise HTTPError(403)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs["exc_info"][1]
        if status_code == 403:
            message = "Open the link that `bigclust review` printed. Each start makes a new one."
        else:
            message = public_name(str(error))
        if isinstance(error, InputError):
            self.set_status(400)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(message.encode(errors="replace"))

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        """Tornado's own would log the path, with its secret."""
        if not isinstance(error, InputError | HTTPError):
            _log.error("The review app could not answer a request.", exc_info=error)

    @staticmethod
    async def on(threads: ThreadPoolExecutor, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.wrap_future(threads.submit(function, *arguments))


class _StaticFiles(_Guarded):
    def get(self, name: str | None) -> None:
        name = name or "index.html"
        if not (file := files("bigclust.app") / "static" / name).is_file():
            raise HTTPError(404)
        self.set_header("Content-Type", f"{_TYPES[name.partition('.')[2]]}; charset=utf-8")
        self.finish(file.read_bytes())


class _Answers(_Guarded):
    async def post(self, endpoint: str) -> None:
        answer = await self.on(self.site.answering, self._answer, endpoint)
        self.set_header("Content-Type", "application/json")
        self.finish(answer)

    def _answer(self, endpoint: str) -> str:
        answer = getattr(self.site.service, endpoint)
        try:
            sent = json.loads(self.request.body)
        except ValueError:
            raise InputError("The request is not JSON.") from None
        return json.dumps(plain(answer(**arguments_for(answer, sent))), separators=(",", ":"))


class _Pictures(_Guarded):
    async def get(self, row: str, view: str) -> None:
        if not (jpeg := await self.on(self.site.drawing, self.site.service.pictures.jpeg, int(row), view)):
            raise HTTPError(404)
        self.set_header("Content-Type", "image/jpeg")
        self.set_header("Cache-Control", "private, max-age=86400")
        self.finish(jpeg)


class _Elsewhere(_Guarded):
    def get(self) -> None:
        if self.request.path != f"/{self.site.secret}":
            raise HTTPError(404)
        self.redirect(f"{self.request.path}/")


@contextmanager
def serving(session: Session, port: int = 0) -> Iterator[str]:
    """Serve from a thread of its own, and yield the page's address. Port 0 is any free one."""
    try:
        (listener,) = bind_sockets(port, _LOOPBACK)
    except OSError as error:
        raise InputError(
            f"Cannot serve on port {port}: {error.strerror}. Choose another with --port."
        ) from None
    stop: Future[None] = Future()
    with (
        ThreadPoolExecutor(_THREADS) as answering,
        ThreadPoolExecutor(_THREADS) as drawing,
        ThreadPoolExecutor(1) as loop,
    ):
        site = _Site(Service(session), secrets.token_urlsafe(24), answering, drawing)
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{site.secret}/"
        served = loop.submit(asyncio.run, _serve(site, listener, stop))
        try:
            yield address
        finally:
            stop.set_result(None)
            served.result()


async def _serve(site: _Site, listener: socket, stop: Future[None]) -> None:
    routes = [
        (rf"/[^/]+/api/({'|'.join(ENDPOINTS)})", _Answers),
        (rf"/[^/]+/pictures/(\d{{1,18}})/({'|'.join(VIEWS)})", _Pictures),
        (rf"/[^/]+/([a-z]+\.(?:{'|'.join(_TYPES)}))?", _StaticFiles),
        (r"/.*", _Elsewhere),
    ]
    handlers: Any = [(pattern, handler, {"site": site}) for pattern, handler in routes]
    server = HTTPServer(Application(handlers, log_function=lambda _: None), max_body_size=_MOST_BYTES)
    server.add_sockets([listener])
    await asyncio.wrap_future(stop)
    server.stop()
    await server.close_all_connections()
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})  # An act under way is finished.
