"""Whether a text file marks decimals with a point or with a comma."""

import re
from collections import Counter
from collections.abc import Iterable

from bigclust.errors import InputError
from bigclust.ingest.readers.cells import looks_numeric

_DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_CELLS_SEEN = 5000  # enough for a clear vote, in a few milliseconds


def decimal_mark(source: str, rows: Iterable[list[str]], separator: str) -> str:
    """The mark that most numbers use."""
    marked = [cell for row in rows for cell in row if "," in cell or "." in cell][:_CELLS_SEEN]
    if separator != ";" and "," not in "".join(marked):
        return "."
    votes = Counter(map(mark_of, marked))
    if votes[","] or votes["."]:
        return "," if votes[","] > votes["."] else "."
    for cell in filter(_DOUBTFUL.fullmatch, marked):
        if "," in cell or separator == ";":
            mark = "," if "," in cell else "."
            raise InputError(
                f"In {source}, the {mark!r} of {cell!r} could mark decimals or thousands. "
                f"Give --decimal '{mark}' if it marks decimals; else export without thousands marks."
            )
    return "."


def mark_of(cell: str) -> str | None:
    """A number's decimal mark. One like 1,234 has none, since it could be a thousand and more."""
    if 1 in (cell.count(","), cell.count(".")) and looks_numeric(cell) and not _DOUBTFUL.fullmatch(cell):
        return "," if cell.rfind(",") > cell.rfind(".") else "."
    return None
