"""An expert's labels: the file that asks for them, and `labels.json`, which keeps them."""

import io
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bigclust.data import storage
from bigclust.runs.folder import Folder

FORMAT_VERSION = 1
LABELS = "labels.json"
OWN_COLUMNS = ("label", "cluster", "predicted_class", "stands_for", "image", "key")


@dataclass(frozen=True)
class Label:
    id: str
    label: str
    key: str = ""


def key_of(row: int, id: str) -> str:
    """A row's number and a checksum of its id, in a form that spreadsheets leave alone."""
    return f"r{row}-{zlib.crc32(id.encode()):08x}"


def row_of(key: str) -> int | None:
    match = re.fullmatch(r"r(\d{1,18})-[0-9a-f]{8}", key)
    return int(match[1]) if match else None


def id_title(name: str | None) -> str:
    return f"{name}_id" if name and name.casefold() in OWN_COLUMNS else name or "row"


def review_file(id_name: str | None, rows: np.ndarray, ids: Sequence[str], more: Mapping[str, Any]) -> bytes:
    import pyarrow as pa
    import pyarrow.csv

    from bigclust.runs.spreadsheets import spreadsheet_safe

    columns = {id_title(id_name): ids, "label": [None] * len(ids), **more}
    columns |= {"key": list(map(key_of, rows, ids))} if id_name else {}
    table = pa.table(
        {
            name: pa.array(values, pa.string()) if name in ("label", "key") else values
            for name, values in columns.items()
        }
    )
    content = io.BytesIO()
    content.write(b"\xef\xbb\xbf")  # Excel takes a file for UTF-8 only with this mark.
    pyarrow.csv.write_csv(spreadsheet_safe(table), content)
    return content.getvalue()


def read_rounds(location: str) -> list[dict[str, Any]]:
    """Each call of `label`: the `data` that it was about, its `files`, and its `labels`."""
    return (storage.read_record(location, FORMAT_VERSION) or {}).get("rounds", [])


def add_round(folder: Folder, data: str, files: Sequence[str], labels: Sequence[Label]) -> None:
    rounds = [
        *read_rounds(folder / LABELS),
        {"data": data, "files": files, "labels": list(map(asdict, labels))},
    ]
    storage.write_json(folder / LABELS, {"format_version": FORMAT_VERSION, "rounds": rounds})


def in_force(rounds: Sequence[dict[str, Any]], data: str) -> dict[int, Label]:
    """By row, the latest label that was given for this data."""
    labels = (Label(**line) for each in rounds if each["data"] == data for line in each["labels"])
    return {row: label for label in labels if (row := row_of(label.key)) is not None}
