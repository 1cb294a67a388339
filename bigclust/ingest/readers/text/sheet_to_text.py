"""A program that writes one sheet of a workbook as delimited text. It imports nothing of bigclust.

Calamine holds a sheet as one rectangle, so a stray cell far from the rest takes gigabytes, and it ends the
process if it cannot have them. In a process of its own, that can be limited and survived.
"""

import csv
import datetime
import json
import re
import sys
from itertools import islice
from typing import Any

SEPARATOR = "\x1f"  # ASCII's unit separator, which no cell holds
MAX_CELLS = 10_000_000  # Calamine takes about 70 bytes a cell.
MEMORY_BYTES = 1_100_000_000  # of addresses, a part of which is never used
TOO_LARGE, SEVERAL_SHEETS, DAMAGED = 3, 4, 5
_ROWS_SEEN = 50  # past any title
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")


def main(workbook: str, out: str, key: str) -> int:
    """Prints, as JSON, the sheets passed over, or else what the status that it returns is about."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        most = resource.getrlimit(resource.RLIMIT_AS)[1]
        if most == resource.RLIM_INFINITY or most > MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, most))
    passed_over = []
    try:
        book = CalamineWorkbook.from_path(workbook)
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        names = [name for name in book.sheet_names if name == key] if key else shown
        if len(names) > 1:
            ranks = {name: _rank(book.get_sheet_by_name(name, load_merged_cells=False)) for name in names}
            best = [name for name in names if ranks[name] == max(ranks.values())]
            names = best if any(ranks.values()) else names[:1]
            passed_over = [name for name, rank in ranks.items() if rank and name not in names]
        passed_over += [name for name in book.sheet_names if not key and name not in shown]
        if len(names) != 1:
            print(json.dumps(book.sheet_names))
            return SEVERAL_SHEETS
        sheet = book.get_sheet_by_name(names[0], load_merged_cells=False)
    except CalamineError as error:
        print(json.dumps(str(error)))
        return DAMAGED
    if sheet.height * sheet.width > MAX_CELLS:
        return TOO_LARGE
    with open(out, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        if sheet.start:
            top, left = sheet.start
            rows = ([""] * left + list(map(_as_text, row)) for row in sheet.iter_rows())
            writer = csv.writer(file, delimiter=SEPARATOR)
            writer.writerows(row if at >= top else () for at, row in enumerate(rows))
    print(json.dumps(passed_over))
    return 0


def _rank(sheet: Any) -> int:
    """How much a sheet is like data: empty, notes, a table, or a table with numbers."""
    filled = (cells for row in sheet.iter_rows() if (cells := [cell for cell in row if cell != ""]))
    rows = list(islice(filled, _ROWS_SEEN)) if sheet.height else []
    if sum(any(_NUMBER.fullmatch(str(cell)) for cell in row) for row in rows) > 1:
        return 3
    return 2 if sum(len(row) > 1 for row in rows) > 1 else min(len(rows), 1)


def _as_text(cell: object) -> str:
    """A workbook holds every number as a float, and the text of a float reads back exactly."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else str(cell)
    return str(cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell).strip()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
