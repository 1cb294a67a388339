"""Reading people's tables of labels, and finding the row of each label."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from bigclust.data.spreadsheets import unescaped
from bigclust.errors import InputError
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import ReadOptions, column_names
from bigclust.ingest.sources.discovery import expand
from bigclust.retrieval.lookup import rows_with
from bigclust.runs.classification.review_lists import OWN_COLUMNS, id_title
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.labels.log import key_of, row_of
from bigclust.text import listed

_LABEL_NAMES = ("label", "labels", "class", "truth")
_WHOLES = ("new_group", "cluster")  # A table without ids names these.


@dataclass(frozen=True)
class Line:
    """A filled-in line. `id` is that of a row or, if it is `about` a cluster or a new group, its number."""

    id: str
    label: str
    about: str = "row"
    key: str = ""
    cluster: str = ""  # as a review file showed it


def read_lines(file: Any, run: FinishedRun, encoding: str) -> Iterator[Line]:
    id_name, layout = run.id_name, run.summary.layout
    title, truth = id_title(id_name), layout.roles.truth if layout and len(layout.roles.truth) == 1 else ()
    titles = [title, f"'{title}", *([id_name, "id"] if id_name and id_name.casefold() != "label" else [])]
    options = ReadOptions(encoding=encoding, expected=(title, f"'{title}", "label", *_WHOLES), has_ids=True)
    for source in expand(file):
        table = open_table(source, options)
        fields = table.fields

        def first(*names: str) -> Any:
            return next((field for name in names for field in table.named(name)), None)  # noqa: B023

        ids, labels, about = first(*titles), first(*_LABEL_NAMES, *truth), "row"
        if not table.has_header and len(fields) == 2:
            ids, labels = fields
        # A review file that has lost its ids must not be taken for names of clusters.
        if ids is None and not first("key", "stands_for", "distance"):
            about = next(filter(first, _WHOLES), about)
            ids = first(about)
        others = [field for field in fields if field != ids and field.name not in OWN_COLUMNS]
        labels = labels or (others[0] if len(others) == 1 else None)
        if ids is None or labels is None:
            raise InputError(
                f"{table.name} has the columns {listed(column_names(fields))}. It needs the classes in a "
                f"column 'label', and the ids in a column {title!r} or whole clusters in a column 'cluster'."
            )
        if first("stands_for") and not (id_name or first("key") or run.is_first_release):
            raise InputError(
                f"{table.name} is a review file without its column 'key', so it may number the rows of other "
                "data. Keep that column or, if they are this run's rows, keep only 'row' and 'label'."
            )
        shown = first("cluster") if first("stands_for", "predicted_class") else None
        named: set[str] = set()
        for cells in BatchReader.of(table, table.batches(())):
            columns = (
                cells.text(ids),
                unescaped(cells.classes([labels])),
                cells.text(first("key")),
                cells.text(shown),
            )
            lines = zip(*(each.to_pylist() for each in columns), strict=True)
            for at, (id, label, key, cluster) in enumerate(lines):
                if label and not id:
                    raise InputError(f"{cells.place(at)} has the label {label!r} but no id. Add it.")
                if label and about != "row" and len(fields) > 2:
                    if id in named:
                        raise InputError(
                            f"{cells.place(at)} repeats the {about} {id}. To label rows, call the column of "
                            f"their ids {title!r}. To name each {about}, give it one line."
                        )
                    named.add(id)
                if label:
                    yield Line(id, label, about, key, cluster)


def _without_apostrophe(id: str) -> str:
    """The id without the apostrophe that bigclust's own files put before what looks like a formula."""
    return id.removeprefix("'")


@dataclass
class Matches:
    found: list[tuple[int, Line]] = field(default_factory=list)  # each under its true id
    restored: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)  # numbers of the rows of other data


def match(run: FinishedRun, lines: Sequence[Line]) -> Matches:
    """The row of each line. An id that a spreadsheet has rounded is restored only if its key proves it."""
    claimed = np.array(
        [row for line in lines if (row := row_of(line.key)) is not None and row < run.n_rows], np.int64
    )
    # The first release's keys did not depend on the data.
    digests = [run.summary.data_digest, *([""] if run.id_name else [])]
    pairs = zip(claimed.tolist(), run.ids(claimed), strict=True)
    keyed = {key_of(row, id, digest): (row, id) for row, id in pairs for digest in digests}
    matches, rest = Matches(), []
    for line in lines:
        row, true = keyed.get(line.key, (-1, ""))
        if row >= 0 and true in (line.id, _without_apostrophe(line.id)):
            matches.found.append((row, Line(true, line.label)))
        elif row >= 0 and _rounds_to(true, line.id):
            matches.restored.append(f"{line.id} for {true}")
            matches.found.append((row, Line(true, line.label)))
        else:
            rest.append(line)
    if run.id_name:
        _match_by_id(run, rest, matches)
    else:
        _match_by_number(run, rest, matches)
    return matches


def _match_by_id(run: FinishedRun, lines: Sequence[Line], matches: Matches) -> None:
    spellings = {text for line in lines for text in (line.id, _without_apostrophe(line.id))}
    places = rows_with(run.store["id"], spellings)
    for line in lines:
        id = line.id if line.id in places else _without_apostrophe(line.id)
        rows = places.get(id, [])
        if len(rows) == 1:
            matches.found.append((rows[0], Line(id, line.label)))
        else:
            (matches.repeated if rows else matches.unknown).append(line.id)


def _match_by_number(run: FinishedRun, lines: Sequence[Line], matches: Matches) -> None:
    """Any data has a row 5, so what a review file says of the row must be true of this one."""
    numbered = []
    for line in lines:
        if (row := whole_number_in(line.id)) is not None and row_of(line.key) == row:
            matches.foreign.append(line.id)
        elif row is None or row >= run.n_rows:
            matches.unknown.append(line.id)
        else:
            numbered.append((row, line))
    clusters = run.entries("cluster", np.array([row for row, _ in numbered], np.int64)).tolist()
    for (row, line), cluster in zip(numbered, clusters, strict=True):
        if whole_number_in(line.cluster) in (None, cluster):
            matches.found.append((row, Line(str(row), line.label)))
        else:
            matches.foreign.append(line.id)


def whole_number_in(text: str) -> int | None:
    if not re.fullmatch(r"\d{1,18}([.,]\d+)?([eE]\+?0?\d)?", text):
        return None
    number = Decimal(text.replace(",", "."))
    # A spreadsheet shows large numbers rounded, in this form.
    is_exact = number == int(number) and ("e" not in text.lower() or int(number.as_tuple().exponent) <= 0)
    return int(number) if is_exact else None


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
