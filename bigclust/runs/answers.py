"""Reading an expert's answers back from a table, and finding the row of each."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from bigclust.data.locations import public_name
from bigclust.data.source import absolute, is_path
from bigclust.errors import InputError
from bigclust.ingest.convert import Cells
from bigclust.ingest.names import Finder, column_names
from bigclust.ingest.sources import expand, open_table
from bigclust.ingest.table import Reading
from bigclust.retrieval.lookup import TextColumn, entries_at
from bigclust.runs.evidence import row_column
from bigclust.runs.expert import OWN_COLUMNS, Label, id_title, key_of, read_rounds, row_of
from bigclust.runs.folder import Folder
from bigclust.runs.job import ROWS
from bigclust.text import listed

_LABEL_NAMES = ("label", "labels", "class", "truth")


def is_record(file: Any) -> bool:
    return is_path(file) and str(file).lower().endswith(".json")


def read_labels(file: Any, id_name: str | None, truth: Sequence[str], encoding: str) -> Iterator[Label]:
    """The filled-in lines of a table, or the labels of a `labels.json`."""
    if is_record(file):
        if not (rounds := read_rounds(absolute(file))):
            raise InputError(f"There are no labels in {public_name(str(file))}. Check the path.")
        yield from {line["id"]: Label(**line) for each in rounds for line in each["labels"]}.values()
        return
    title = id_title(id_name)
    titles = [title, f"'{title}", *([id_name, "id"] if id_name and id_name.casefold() != "label" else [])]
    for source in expand(file):
        table = open_table(source, Reading(encoding=encoding, expected=(title, f"'{title}", "label")))
        finder, fields = Finder(table), table.fields

        def first(*names: str) -> Any:
            return next((field for name in names for field in finder.named(name)), None)  # noqa: B023

        ids, labels = first(*titles), first(*_LABEL_NAMES, *truth[: len(truth) == 1])
        if not table.has_header and len(fields) == 2:
            ids, labels = fields
        others = [field for field in fields if field != ids and field.name not in OWN_COLUMNS]
        labels = labels or (others[0] if len(others) == 1 else None)
        if ids is None or labels is None:
            raise InputError(
                f"{table.name} has the columns {listed(column_names(fields))}. "
                f"It needs the ids in a column {title!r} and the classes in a column 'label'."
            )
        for cells in Cells.of(table, table.batches(())):
            columns = cells.text(ids), cells.classes([labels]), cells.text(first("key"))
            for at, (id, label, key) in enumerate(zip(*(each.to_pylist() for each in columns), strict=True)):
                if label and not id:
                    raise InputError(f"{cells.place(at)} has the label {label!r} but no id. Add it.")
                if label:
                    yield Label(id, _undefused(label), key)


def _undefused(text: str) -> str:
    return re.sub(r"^'(?=\s*[=+\-@])", "", text)


@dataclass
class Matches:
    found: list[tuple[int, Label]]  # each under its true id
    restored: list[str]
    unknown: list[str]
    repeated: list[str]


def match(folder: Folder, labels: Sequence[Label], n_rows: int, has_ids: bool) -> Matches:
    """The row of each label. An id that a spreadsheet has rounded is restored only if its key proves it."""
    keyed: dict[str, tuple[int, str]] = {}
    spellings = {text for each in labels for text in (each.id, _undefused(each.id))}
    if has_ids:
        column = row_column(folder, "id")
        claimed = np.array(
            [row for each in labels if (row := row_of(each.key)) is not None and row < n_rows], int
        )
        keyed = {
            key_of(row, id): (row, id)
            for row, id in zip(claimed.tolist(), entries_at(column, claimed).tolist(), strict=True)
        }
        places = TextColumn(column, f"{folder / ROWS}/id").find(spellings)
    else:
        places = {
            text: [int(text)] for text in spellings if re.fullmatch(r"\d{1,18}", text) and int(text) < n_rows
        }
    matches = Matches([], [], [], [])
    for each in labels:
        id = each.id if each.id in places else _undefused(each.id)
        rows = places.get(id, [])
        if each.key in keyed:
            row, true = keyed[each.key]
            if true in (each.id, _undefused(each.id)) or _rounds_to(true, each.id):
                matches.restored += [f"{each.id} for {true}"] * (true not in (each.id, _undefused(each.id)))
                rows, id = [row], true
        if len(rows) == 1:
            matches.found.append((rows[0], Label(id, each.label, key_of(rows[0], id))))
        else:
            (matches.repeated if rows else matches.unknown).append(each.id)
    return matches


def _rounds_to(true: str, shown: str) -> bool:
    """Whether a spreadsheet, with its 15 digits or scientific notation, could make one of the other."""
    with suppress(InvalidOperation):
        exact, rounded = Decimal(true), Decimal(shown.replace(",", "."))
        if (
            exact.is_finite()
            and rounded.is_finite()
            and max(abs(exact.adjusted()), abs(rounded.adjusted())) < 400
        ):
            last_digit = int(rounded.as_tuple().exponent) if "e" in shown.lower() else exact.adjusted() - 14
            return abs(exact - rounded) <= Decimal(10) ** last_digit
    return False


def looks_rounded(id: str) -> bool:
    return bool(re.fullmatch(r"\d([.,]\d+)?[eE]\+?\d+|\d{15,}0", id))
