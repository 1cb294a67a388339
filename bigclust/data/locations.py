"""Paths and URLs: how they may be shown, and what to say when one cannot be reached."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from bigclust.errors import InputError

# A password may hold slashes, but digits and a slash after the colon are a port.
_USER = re.compile(r"(?<=://)(?:[^/\s:]*:(?!\d+/|//)\S*|[^/\s]*)@")
# People type a database's password as it is, even with spaces.
_WHOLE_DATABASE_URL = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)
_TYPED_LOGIN = re.compile(r"(?<=://)[^/:]*:(?!\d+/).*@", re.DOTALL)
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")


def public_name(text: str) -> str:
    """The text without the passwords and signed queries that its URLs may hold."""
    if _WHOLE_DATABASE_URL.match(text):
        text = _TYPED_LOGIN.sub("", text).partition("?")[0]
    return _QUERY.sub(r"\1", _USER.sub("", text))


def is_remote(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def is_web(location: object) -> bool:
    """A web server has files, but no folders that can be listed."""
    return isinstance(location, str) and location.lower().startswith(("http://", "https://"))


def output_location(given: str | os.PathLike[str]) -> str:
    """The absolute path or the URL of a folder of results, to which "/name" can be added."""
    text = os.fspath(given)
    if not text.strip():
        raise InputError("A folder's name is empty. Name a path.")
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://").removeprefix("localhost"))
    if not is_remote(text):
        text = os.path.abspath(os.path.expanduser(text))  # noqa: PTH100, PTH111
    elif re.search(r"\?.*=", text):
        raise InputError(
            f"The folder {public_name(text)} has a query, which cannot go with the files inside it. Omit "
            "it, and put the signature in the store's own settings, such as AZURE_STORAGE_SAS_TOKEN."
        )
    if "::" in text:
        raise InputError(
            f"The folder {public_name(text)} has '::' in its path, which Zarr reads as a chain of URLs. "
            "Choose a path without it."
        )
    return text.rstrip("/") or "/"


def not_installed(what: str, package: str) -> InputError:
    remedy = shlex.join([sys.executable, "-m", "pip", "install", package])
    return InputError(f"{what} needs {package}, which is not installed. Run: {remedy}")


@contextmanager
def reaching(location: str) -> Iterator[None]:
    """Each kind of store has errors of its own, and they may quote a URL with its credentials."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not is_remote(location):
            raise
        if isinstance(error, ImportError) and location.startswith("s3"):
            raise not_installed(f"Reaching {public_name(location)}", "s3fs") from None
        remedy = "" if isinstance(error, ImportError) else " Check the URL, the credentials and the network."
        cause = public_name(f"{type(error).__name__}: {error}")
        raise InputError(f"Cannot reach {public_name(location)} ({cause}).{remedy}") from None
