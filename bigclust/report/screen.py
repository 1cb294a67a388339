"""Tables and sentences laid out for one screen of a terminal."""

import math
import shutil
import unicodedata
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate

from bigclust.report.tables import cell

LINES, _COLUMNS = 24, 100  # The columns are also those of a file or pipe.
_LEAST_LISTED = 6  # lines of a table, which say more than the notes that they would make room for


def room() -> int:
    return shutil.get_terminal_size(fallback=(_COLUMNS, LINES)).columns


def width(text: str) -> int:
    """In a terminal's cells: two for a Chinese character, none for an accent."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )


def cut(text: str, cells: int) -> str:
    if width(text) <= cells:
        return text
    return text[: sum(end < cells for end in accumulate(map(width, text)))] + "…"


def table(head: Sequence[str], lines: Sequence[Sequence[object]], left: Collection[str] = ()) -> str:
    """A table too wide for the terminal goes on below, with its first column again. In a pipe none is."""
    cells = [[cell(value) for value in line] for line in (head, *lines)]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    parts, most = [[0]], shutil.get_terminal_size(fallback=(0, 0)).columns or math.inf
    for at in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[each] + 2 for each in parts[-1]) + widths[at] > most:
            parts.append([0])
        parts[-1].append(at)

    def padded(text: str, at: int) -> str:
        gap = " " * (widths[at] - width(text))
        return text + gap if head[at] in left else gap + text

    return "\n\n".join(
        "\n".join("  ".join(padded(line[at], at) for at in part).rstrip() for line in cells) for part in parts
    )


def fitted(lines_with: Callable[[int], Sequence[str]], count: int) -> str:
    """The text that lists as many of a table's `count` lines as fit the screen."""
    least = min(count, _LEAST_LISTED)
    for listed in range(min(count, LINES), least - 1, -1):
        text = "\n".join(lines_with(listed))
        if height(text) <= LINES:
            break
    return text


def height(text: str) -> int:
    return sum(max(1, math.ceil(width(line) / min(room(), _COLUMNS))) for line in text.split("\n"))
