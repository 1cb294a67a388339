"""KLARF 1.1, 1.2 and 1.8, which wafer inspection tools export: a row for each defect.

Before 1.8 a file is a list of statements, each of which holds until it is repeated. In 1.8 it is a tree of
records, and a lot's fields may follow its wafers. So it is read once for the fields, and again for rows.
"""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice, takewhile

import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import Roles
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import BadCell, to_numbers
from bigclust.ingest.readers.table import HEAD_ROWS, ReadOptions, Table, batch_rows, first_rows
from bigclust.ingest.readers.text.lines import Text
from bigclust.ingest.sources.files import File

_TOKEN = re.compile(r'"[^"]*"|[;{}]|[^\s,;{}"]+')
_LINE_END = "\n"
_IMAGE_LISTS = ("IMAGELIST", "IMAGEINFO")
_LENGTHS = {"XREL": 1, "YREL": 1, "XSIZE": 1, "YSIZE": 1, "DSIZE": 1, "DEFECTAREA": 2}  # their dimensions
# The columns that place, number, bin or flag a defect. The others measure it.
_NO_MEASUREMENT = re.compile(
    r"[XY](REL|INDEX).*|TEST|REPEATER|EBRLINE|.*(ID|ADC|CODE|FLAG|TYPE|GROUP|NUMBER|BIN)|.*(CLASS|IMAGE|REVIEW).*"
)
_NAMES = ("LotID", "WaferID", "DeviceID", "StepID")


@dataclass(frozen=True, eq=False)
class _DefectList:
    fields: Mapping[str, Sequence[str]]  # all that holds for this wafer
    columns: tuple[str, ...]
    units: float  # in a micrometre: 1.8 counts in nanometres


_Row = tuple[_DefectList, int, list[str]]  # with its line


def read(file: File, options: ReadOptions) -> Table:
    text = Text(file, options.encoding)

    def read_lists() -> Iterator[tuple[_DefectList, Iterator[_Row]]]:
        return groupby(_Parser(text).rows(), lambda row: row[0])

    counts = {each: sum(1 for _ in rows) for each, rows in read_lists()}
    declared = dict.fromkeys(name for each in counts for name in each.columns)
    columns = [name for name in declared if name not in _IMAGE_LISTS]

    def read_rows(step: int) -> Iterator[pa.RecordBatch]:
        # The lists of the first read have the fields that come after their rows.
        for whole, (_, rows) in zip(counts, read_lists(), strict=True):
            while some := list(islice(rows, step)):
                yield _batch(file, whole, some, columns)

    head = first_rows(read_rows(HEAD_ROWS) if counts else [pa.record_batch({"defect": pa.nulls(0)})])
    names = head.schema.names
    roles = Roles(
        id="defect",
        truth=("class",) if "class" in names else (),
        by=_NAMES[:2],
        time="ResultTimestamp",
        position=("X", "Y") if {"X", "Y"} <= set(names) else (),
    )
    return Table(
        str(file),
        head,
        lambda _: read_rows(batch_rows(8 * len(names))),
        sum(counts.values()),
        lambda row: f"line {next(islice(_Parser(text).rows(), row, None))[1]:,}",
        roles=roles,
        context=frozenset(name for name in names if name not in columns or _NO_MEASUREMENT.fullmatch(name)),
    )


def _batch(file: File, source: _DefectList, rows: Sequence[_Row], names: Sequence[str]) -> pa.RecordBatch:
    """Lengths are in micrometres. X and Y are from the centre of the wafer."""
    fields, count = source.fields, len(rows)
    cells = dict(zip(source.columns, zip(*(row[2] for row in rows), strict=True), strict=True))
    own = {name: pa.array(cells.get(name, [None] * count), pa.string()) for name in names}

    def numbers(name: str) -> pa.Array:
        try:
            return pa.array(to_numbers(own[name]) / source.units ** _LENGTHS.get(name, 0))
        except BadCell as bad:
            raise InputError(
                f"{file}, line {rows[bad.row][1]:,}: {bad.value[:80]!r} in {name} is not a number. "
                "Export it again."
            ) from None

    def first(key: str) -> str:
        return next(iter(fields.get(key, ())), "")

    seen = _time_of(fields.get("ResultTimestamp") or fields.get("FileTimestamp", ()))
    # DEFECTID starts again on every wafer, at every inspection.
    inspection = [first("LotID"), first("WaferID"), first("StepID"), f"{seen:%Y%m%dT%H%M%S}" if seen else ""]
    serials = own["DEFECTID"] if "DEFECTID" in own else pa.array([str(row[1]) for row in rows])
    columns = {"defect": pc.binary_join_element_wise(*filter(None, inspection), serials, "/")}
    columns |= {key: pa.repeat(first(key), count) for key in _NAMES}
    columns["ResultTimestamp"] = pa.repeat(pa.scalar(seen, pa.timestamp("s")), count)
    if "CLASSNUMBER" in own:
        lookup = fields.get("ClassLookup", ())
        classes = dict(zip(lookup[::2], lookup[1::2], strict=False)) | {"0": ""}  # 0 is unclassified
        codes = own["CLASSNUMBER"].fill_null("0").to_pylist()
        columns["class"] = pa.array([classes.get(code, code) for code in codes], pa.string())
    columns |= {name: numbers(name) if name in _LENGTHS else own[name] for name in names}
    for at, axis in enumerate("XY"):
        if {f"{axis}REL", f"{axis}INDEX"} <= set(own):
            pitch, centre = (
                float([*fields.get(key, ()), "0", "0"][at]) / source.units
                for key in ("DiePitch", "SampleCenterLocation")
            )
            columns[axis] = pa.array(
                numbers(f"{axis}INDEX").to_numpy() * pitch + columns[f"{axis}REL"].to_numpy() - centre
            )
    return pa.record_batch(columns)


def _time_of(words: Sequence[str]) -> datetime | None:
    for date in ("%m-%d-%y", "%m-%d-%Y", "%Y-%m-%d"):
        with suppress(ValueError):
            return datetime.strptime(" ".join(words), f"{date} %H:%M:%S")
    return None


class _Parser:
    def __init__(self, text: Text) -> None:
        self._text, self._line = text, 0
        self._all = self._tokenise()  # with the ends of lines, which only old defect lists need
        self._tokens = (token for token in self._all if token != _LINE_END)

    def _tokenise(self) -> Iterator[str]:
        for self._line, line in enumerate(self._text.lines(), 1):  # noqa: B020
            yield from _TOKEN.findall(line)
            yield _LINE_END
        raise InputError(f"{self._text.file} ends before its EndOfFile, so it is cut short. Copy it again.")

    def _until(self, end: str) -> list[str]:
        return [token.strip('"') for token in takewhile(end.__ne__, self._tokens)]

    def _fault(self, problem: str) -> InputError:
        return InputError(f"{self._text.file}, line {self._line:,}: {problem}. Export the KLARF file again.")

    def rows(self) -> Iterator[_Row]:
        is_tree = next(self._tokens) == "Record"
        return self._record(ChainMap()) if is_tree else self._statements()

    def _statements(self) -> Iterator[_Row]:
        fields = {"FileVersion": self._until(";")}
        for word in takewhile("EndOfFile".__ne__, self._tokens):
            if word == "DefectList":
                if "DefectRecordSpec" not in fields:
                    raise self._fault("a DefectList has no DefectRecordSpec before it")
                columns = tuple(map(str.upper, fields["DefectRecordSpec"][1:]))
                yield from self._unmarked_rows(_DefectList(dict(fields), columns, 1))
            elif word != ";":
                values = self._until(";")
                fields[word] = values[1:] if word == "ClassLookup" else values

    def _unmarked_rows(self, source: _DefectList) -> Iterator[_Row]:
        """A row begins a line, and goes on over more lines if it has pictures."""
        columns, cells = source.columns, list[str]()
        image_list = columns.index("IMAGELIST") if "IMAGELIST" in columns else None
        per_image = int(next(iter(source.fields.get("TiffSpec", ())[1:]), 2))
        for token in self._all:
            if token not in (_LINE_END, ";"):
                cells.append(token.strip('"'))
                continue
            needed = len(columns)
            if image_list is not None:
                count = cells[image_list - 1] if 0 < image_list <= len(cells) else "0"
                has_count = columns[image_list - 1] == "IMAGECOUNT" and count.isdecimal()
                needed += per_image * int(count) - 1 if has_count else -1
            if cells and (len(cells) >= needed or token == ";"):
                # The list of pictures may begin with its own length.
                if len(cells) - needed not in (0, image_list is not None):
                    raise self._fault(f"a defect has {len(cells)} values where {needed} are declared")
                yield source, self._line, _without_images(cells, len(columns), image_list)
                cells = []
            if token == ";":
                return

    def _record(self, outer: ChainMap[str, Sequence[str]]) -> Iterator[_Row]:
        kind, *name = self._until("{") or [""]
        fields = outer.new_child({kind.replace("Record", "ID"): name})
        for word in takewhile("}".__ne__, self._tokens):
            if word == "Record":
                yield from self._record(fields)
            elif word == "Field":
                key = (self._until("{") or [""])[0]
                fields[key] = self._until("}")
            elif word == "List":
                yield from self._list(fields)
            else:
                raise self._fault(f"{word[:40]!r} is no Record, Field or List")

    def _list(self, fields: ChainMap[str, Sequence[str]]) -> Iterator[_Row]:
        name = self._until("{")
        self._until("{")
        declared = self._until("}")
        columns = tuple(map(str.upper, declared[1::2]))
        image_list = next((at for at, kind in enumerate(declared[::2]) if kind == "ImageList"), None)
        names = tuple(_IMAGE_LISTS[0] if at == image_list else each for at, each in enumerate(columns))
        source = _DefectList(fields, names, units=1000)
        expected, count = self._until("{")[1:], 0
        for count, cells in enumerate(self._marked_rows(), 1):  # noqa: B007
            if name == ["DefectList"]:
                if len(cells) != len(columns) and (image_list is None or len(cells) < len(columns) - 1):
                    raise self._fault(f"a defect has {len(cells)} values where {len(columns)} are declared")
                yield source, self._line, _without_images(cells, len(columns), image_list)
            elif name == ["ClassLookupList"]:
                fields.maps[0].setdefault("ClassLookup", []).extend(cells[:2])  # type: ignore[attr-defined]
        if name == ["DefectList"] and expected != [str(count)]:
            raise self._fault(f"the DefectList has {count:,} defects and declares {' '.join(expected)}")
        self._until("}")

    def _marked_rows(self) -> Iterator[list[str]]:
        """Each ends in a semicolon. A list inside one, like `Images 2 {...}`, is one cell."""
        cells: list[str] = []
        for token in takewhile("}".__ne__, self._tokens):
            if token == ";":
                yield cells
                cells = []
            elif token == "{":
                self._until("}")
                del cells[-1:]
            else:
                cells.append(token.strip('"'))


def _without_images(cells: list[str], width: int, image_list: int | None) -> list[str]:
    """One cell for each column, whatever the length of the list of pictures."""
    if image_list is None:
        return cells
    return [*cells[:image_list], "", *cells[len(cells) - (width - image_list - 1) :]]
