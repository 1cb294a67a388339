"""A text file's lines as records of cells, and the search for what separates the cells."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import pyarrow as pa

from bigclust.data.source import check_width
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import content_of, looks_numeric
from bigclust.ingest.readers.text.header import is_ruler, usual_width
from bigclust.ingest.readers.text.vectors import length_of_vector
from bigclust.ingest.sources.files import File

NumberedRow = tuple[int, list[str]]  # its first line, and its trimmed cells

MAX_LINE = 4 << 20  # characters; the most columns, each with all the digits of a float, take under half
SEPARATORS = "\t;|,"
# The separator is told from the first lines, and from as many that lie below any instrument's settings.
_LINES_SEEN, _MOST_SETTINGS = 15, 100
_ALIGNED_LINES_SEEN = 1000  # One long value may close a gap.
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
}
_MARKS = {rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32", rb"\xff\xfe|\xfe\xff": "utf-16"}
_WORD = re.compile(r'"(?:[^"\t]|"")*"(?!\S)|\S+')


@dataclass(frozen=True)
class Text:
    file: File
    encoding: str
    separator: str = ","
    rewrite: Callable[[str], str] | None = None  # makes a delimited line of one that is not
    is_sheet: bool = False

    @classmethod
    def of(cls, file: File, encoding: str) -> Text:
        """A byte-order mark outranks the encoding that was given or assumed."""
        marked = (name for mark, name in _MARKS.items() if re.match(mark, file.start))
        return cls(file, next(marked, encoding))

    def stream(self) -> pa.NativeFile:
        found = (name for start, name in _COMPRESSIONS.items() if re.match(start, self.file.start))
        return self.file.stream(next(found, None))

    def lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        with io.TextIOWrapper(io.BufferedReader(self.stream()), encoding, newline="") as file:
            try:
                for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                    if len(line) > MAX_LINE:
                        raise InputError(
                            f"{self.file}, line {number:,} is longer than the limit of {MAX_LINE:,} "
                            "characters. Check that it is a table with a line for each row, or use Parquet."
                        )
                    yield self.rewrite(line) if self.rewrite else line
            except UnicodeError:
                raise InputError(
                    f"{self.file} is not {self.encoding} text, nor another format that bigclust reads. Save "
                    "it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
                ) from None

    def records(self) -> Iterator[NumberedRow]:
        """An empty line is a record without cells."""
        size = 0

        def counted() -> Iterator[str]:
            nonlocal size
            for text in self.lines():
                if (size := size + len(text)) > 2 * MAX_LINE:
                    raise csv.Error("it is too long")
                yield text

        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        reader, line = csv.reader(counted(), delimiter=self.separator), 1
        try:
            for record in reader:
                yield line, list(map(str.strip, record))
                line, size = reader.line_num + 1, 0
        except csv.Error as error:
            raise csv.Error(f"line {line:,} may open a quote that is never closed ({error})") from None

    def first_records(self, count: int) -> list[NumberedRow]:
        """The first that are not blank, or fewer if they are long."""
        taken, size = [], 0
        for line, cells in self.records():
            if any(cells):
                taken.append((line, cells))
                size += len(cells) + sum(map(len, cells))
            if len(taken) == count or size > 2 * MAX_LINE:
                break
        return taken

    @cached_property
    def first_rows(self) -> list[list[str]]:
        rows = [cells for _, cells in self.first_records(_MOST_SETTINGS + _LINES_SEEN)]
        return rows[:_LINES_SEEN] + rows[_LINES_SEEN:][-_LINES_SEEN:]


def find_separator(text: Text) -> Text:
    """Failing the usual separators: those inside a quoted line, then spaces, then none."""
    lines = [" ".join(cells) for cells in replace(text, separator="\0", rewrite=_unquoted).first_rows]
    body = lines[len(lines) // 2 :]
    if _is_one_column(lines):
        return replace(text, separator="\t")
    # In "1,5 2,5" the commas are decimal marks.
    is_spaced = all(
        " " in line and "\t" not in line and all(map(looks_numeric, line.split())) for line in body
    )
    present = [separator for separator in SEPARATORS if any(separator in line for line in lines)]
    if not is_spaced and (found := _best_separator(text, present)):
        return found
    if not is_spaced and (found := _best_separator(replace(text, rewrite=_unquoted), present)):
        # A spreadsheet took each line for one cell, and saved it in quotes.
        cells = [row[0] for row in text.first_rows]
        if content_of(cells) != "numbers" and not cells[-1].endswith(("]", ")", "}")):
            if any('"' in cell or "\n" in cell for cell in cells):
                raise InputError(f"{text.file} has whole lines inside quotes. Save it again without them.")
            return found
        return text
    if body and usual_width([line.split() for line in body]) > 1:
        return _spaced(text)
    return text


def _is_one_column(lines: Sequence[str]) -> bool:
    """Whether the commas are those of a list, or are decimal marks under a single name."""
    if len(lines) < 2 or any(separator in lines[0] for separator in "\t;|"):
        return False
    if "," not in lines[0] and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]):
        # It could be a title over two columns of whole numbers, but those do not begin with 0.
        is_name = re.fullmatch(r"\S+( ?[(\[].*)?", lines[0])
        return bool(is_name or any(re.search(r",0\d", line) for line in lines))
    return all(re.fullmatch(r"\[[^\t\[\]]*\]", line) for line in lines[1:])


def _unquoted(line: str) -> str:
    return line.replace('"', "")


def _best_separator(text: Text, separators: Sequence[str]) -> Text | None:
    """The one that gives the most numbers, then the most even rows."""
    scores = {}
    for candidate in (replace(text, separator=separator) for separator in separators):
        with suppress(csv.Error):
            rows = candidate.first_rows
            if rows and (width := usual_width(rows[len(rows) // 2 :])) > 1:
                if len(separators) == 1:
                    return candidate
                cells = (cell for row in rows for cell in row[:100])
                numbers = sum(looks_numeric(cell) or length_of_vector(cell) for cell in cells)
                scores[candidate] = (numbers, sum(len(row) == width for row in rows))
    return max(scores, key=scores.__getitem__, default=None)


def _spaced(text: Text) -> Text:
    """Cells between runs of spaces or, where some are blank or hold spaces, at fixed places in the line."""
    lines, size = [], 0
    for line in text.lines():
        if line.strip() and not is_ruler(line.split()):
            lines.append(line.rstrip())
        if len(lines) == _ALIGNED_LINES_SEEN or (size := size + len(line)) > MAX_LINE:
            break
    rows = [_WORD.findall(line) for line in lines]
    width = usual_width(rows[len(rows) // 2 :] or [[]])
    check_width(width)
    table = lines[next((at for at, row in enumerate(rows) if 2 * len(row) > width), 0) :]
    is_even = all(len(_words(width, line)) == width for line in table)
    if not is_even and len(cuts := _cuts(table)) > 2:
        return replace(text, separator="\t", rewrite=partial(_cut_at, cuts))
    return replace(text, separator="\t", rewrite=lambda line: "\t".join(_words(width, line)) + "\n")


def _words(width: int, line: str) -> list[str]:
    words = _WORD.findall(line) if '"' in line else line.split()
    if len(words) == width + 1 and words[0] == "#":  # NumPy's header
        return words[1:]
    if len(words) == width - 1 and words and all(word[0] == '"' for word in words):  # R's, over row names
        return ["", *words]
    return words


def _cuts(lines: Sequence[str]) -> list[int | None]:
    """Where columns begin, if every line has a gap before those places. The first line may be a header."""
    header, *body = (line.ljust(max(map(len, lines))) for line in lines)
    ink = "".join(" " if set(place) == {" "} else "x" for place in zip(header, *body, strict=True))
    spans = [match.span() for match in re.finditer("x+", ink)]
    is_named = [bool(header[start:stop].strip()) for start, stop in spans]
    is_filled = [any(line[start:stop].strip() for line in body) for start, stop in spans]
    cuts: list[int | None] = [0]
    for at, ((_, stop), (start, _)) in enumerate(pairwise(spans)):
        # A space that all values or the name have at one place splits no column. An index has no name.
        is_fragment = not is_filled[at] or (not is_named[at] and at > 0)
        is_last = at + 2 == len(spans) or spans[at + 2][0] - spans[at + 1][1] > 1
        is_tail = is_last and not (is_filled[at + 1] and is_named[at + 1])
        if start - stop > 1 or not (is_fragment or is_tail):
            # Further down, a value may be longer. One that is aligned to the right grows to the left.
            is_right = all(line[stop - 1] != " " or line[spans[at][0] : stop].isspace() for line in body)
            cuts.append(stop + 1 if is_right else start)
    cuts.append(None)
    cells = (line[start:stop].split() for line in body for start, stop in pairwise(cuts))
    return [] if any(len(words) > 1 and all(map(looks_numeric, words)) for words in cells) else cuts


def _cut_at(cuts: Sequence[int | None], line: str) -> str:
    line = line.rstrip()
    if any(line[cut - 1 : cut].strip() for cut in cuts if cut):
        # A title, or a line that is out of step. Its words are the cells if there are as many as columns.
        return "\t".join(_WORD.findall(line)) + "\n"
    cells = [line[start:stop].strip() for start, stop in pairwise(cuts)]
    return "\t".join(cells) + "\n" if line else "\n"
