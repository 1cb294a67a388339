"""A program that writes one sheet of a workbook as delimited text. It imports nothing of bigclust.

Calamine holds a sheet as one rectangle, so a stray cell far from the rest takes gigabytes, and it ends the
process if it cannot have them. In a process of its own, that can be limited and survived.
"""

import csv
import datetime
import json
import sys

SEPARATOR = "\x1f"  # ASCII's unit separator, which no cell holds
MAX_CELLS = 10_000_000  # Calamine takes about 70 bytes a cell.
MEMORY_BYTES = 1_100_000_000  # of addresses, a part of which is never used
TOO_LARGE, SEVERAL_SHEETS, DAMAGED = 3, 4, 5


def main(workbook: str, out: str, key: str | None = None) -> int:
    from python_calamine import CalamineError, CalamineWorkbook

    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        most = resource.getrlimit(resource.RLIMIT_AS)[1]
        if most == resource.RLIM_INFINITY or most > MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, most))
    try:
        book = CalamineWorkbook.from_path(workbook)
        names = [name for name in book.sheet_names if key in (None, name)]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        filled = (sheet for sheet in sheets if sheet.height)
        sheet = next(filled, None)
        if not names or next(filled, None):
            print(json.dumps(book.sheet_names))
            return SEVERAL_SHEETS
    except CalamineError as error:
        print(json.dumps(str(error)))
        return DAMAGED
    if sheet and sheet.height * sheet.width > MAX_CELLS:
        return TOO_LARGE
    with open(out, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        if sheet and sheet.start:
            top, left = sheet.start
            rows = ([""] * left + list(map(_as_text, row)) for row in sheet.iter_rows())
            writer = csv.writer(file, delimiter=SEPARATOR)
            writer.writerows(row if at >= top else () for at, row in enumerate(rows))
    return 0


def _as_text(cell: object) -> str:
    """A workbook holds every number as a float, and the text of a float reads back exactly."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else str(cell)
    return str(cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell).strip()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
