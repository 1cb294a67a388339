"""`labels.json`: every act of labelling in a folder, in order. It is only ever added to."""

import getpass
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from bigclust.classes.labels import Act
from bigclust.data import files, storage
from bigclust.data.locations import reaching

FORMAT_VERSION = 2


def read_acts(location: str, known: Sequence[Act] = ()) -> Sequence[Act]:
    """From the file at this location, if there is one. It is not parsed if it holds the `known` acts."""
    with reaching(location):
        if known and files.is_file(location) and files.read(location) == to_bytes(known):
            return known
    saved = storage.read_json(location, FORMAT_VERSION) or {}
    try:
        return [*_from_rounds(saved.get("rounds", ())), *(Act(**act) for act in saved.get("acts", ()))]
    except (ValueError, KeyError, TypeError):
        raise storage.damaged(location) from None


def _from_rounds(rounds: Sequence[Any]) -> Iterator[Act]:
    """Version 1 had a round for each call of `label`, with each row's number in its `key`."""
    for each in rounds:
        rows = [int(line["key"][1:].partition("-")[0]) for line in each["labels"]]
        ids, labels = ([line[key] for line in each["labels"]] for key in ("id", "label"))
        yield Act(
            kind="rows", rows=rows, ids=ids, labels=labels, source=", ".join(each["files"]), data=each["data"]
        )


def to_bytes(acts: Sequence[Act]) -> bytes:
    """An act a line, which is quick to write and easy to search."""
    lines = b",\n".join(act.encoded for act in acts)
    return b'{"format_version": %d, "acts": [\n%s\n]}\n' % (FORMAT_VERSION, lines)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def user() -> str:
    with suppress(KeyError, OSError):  # In a container a user may have no name.
        return getpass.getuser()
    return ""


def key_of(row: int, id: str, data: str) -> str:
    """A row's number and a checksum of its id and its data, in a form that spreadsheets leave alone."""
    return f"r{row}-{zlib.crc32((data + id).encode()):08x}"


def row_of(key: str) -> int | None:
    match = re.fullmatch(r"r(\d{1,18})-[0-9a-f]{8}", key)
    return int(match[1]) if match else None
