"""Paths and URLs as they may be shown."""

import re

_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")


def public_name(text: str) -> str:
    """The text without the passwords and signed queries that its URLs may hold."""
    return _QUERY.sub(r"\1", _USER.sub("", text))
