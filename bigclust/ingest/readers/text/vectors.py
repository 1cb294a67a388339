"""Vectors that were saved as text, one to a cell."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.source import check_width
from bigclust.ingest.readers.cells import (
    BadCell,
    filled,
    looks_numeric,
    to_numbers,
    to_text,
    with_nulls,
)

_CELLS_SEEN, _CHARACTERS_SEEN = 20, 400  # enough to tell, and quick for thousands of columns

_NUMBER = r"(?:[-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d+)?|[-+]?inf|nan|na|null|none|\.\.\.)"
# What Python, NumPy, PyTorch, R and Spark print around the numbers.
_WRAPPING = r"\b(?:np\.\w+|array|tensor|DenseVector|c)\(|,\s*(?:dtype|device|shape|grad_fn)=.*"
_BETWEEN = r"[\s,;|()\[\]{}'\"]+"
_IN_BRACKETS = re.compile(rf"(?=[(\[{{])(?:{_BETWEEN}{_NUMBER})+(?:{_BETWEEN})?", re.IGNORECASE)
_BARE = re.compile(rf"{_NUMBER}(?:(?:\s*[,;|]\s*|\s+){_NUMBER})+", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?\d{1,3}([ ,.]\d{3})+([.,]\d+)?")
# Telephone and serial numbers, and dates. Nobody prints a measurement as 07 or as +49.
_GROUPED_CODE = re.compile(r"^\+\d+ |(^|[ ,;|])0\d+($|[ ,;|])|^(19|20)\d\d 1[0-2] [1-3]\d ")
_SPARSE = re.compile(r"\((\d+),\s*\[([\d,\s]*)\],\s*\[([^\]]*)\]\)")  # Spark: size, indices and values


def looks_like_vectors(values: pa.Array) -> bool:
    """Whether most of the first cells that are filled are lists of numbers."""
    if values.type == pa.string() and not re.search(_BETWEEN.encode(), values.buffers()[2] or b""):
        return False
    cells = to_text(values.drop_null()).to_pylist() if len(values) and values.type != pa.null() else []
    cells = filled(cells, ["[]"])[:_CELLS_SEEN]
    return 2 * sum(map(_is_vector, cells)) > len(cells)


def _is_vector(cell: str) -> bool:
    if len(cell) > _CHARACTERS_SEEN:
        cell = re.sub(r"[^\s,;|]*$", "", cell[:_CHARACTERS_SEEN]).rstrip(",;| \n")
    cell = re.sub(_WRAPPING, "(", cell, flags=re.DOTALL).rstrip("(")
    if _IN_BRACKETS.fullmatch(cell):
        # (12) is how accountants write -12, and (1,234.5) too.
        return cell[0] != "(" or not (looks_numeric(cell) and " " not in cell and cell.count(".") < 2)
    # Without brackets it takes two fractions, or four numbers: 1.234,5 and 2024 01 31 are no vectors.
    is_long = cell.count(".") > 1 or len(re.split(_BETWEEN, cell)) > 3
    is_other = _THOUSANDS.fullmatch(cell) or _GROUPED_CODE.search(cell)
    return is_long and bool(_BARE.fullmatch(cell)) and not is_other


def length_of_vector(cell: str) -> int:
    """How many numbers the cell holds, if it is a vector beyond doubt, unlike the middle of 1,5;2;3;4,5."""
    if ("." in cell or cell.endswith("]")) and _is_vector(cell):
        return len(re.findall(r"[\d.]+", cell))
    return 0


def parse_vectors(values: pa.Array) -> pa.Array:
    """A list of floats for each cell, which is empty for a missing one. Raises BadCell."""
    text = to_text(values)
    if pc.starts_with(text, "(").true_count and pc.match_substring_regex(text, _SPARSE.pattern).true_count:
        text = pa.array([_SPARSE.sub(_written_out, cell) for cell in text.to_pylist()], pa.large_string())
    text = with_nulls(text).fill_null("")
    if pc.match_substring(text, "(").true_count:
        text = pc.replace_substring_regex(text, f"(?s){_WRAPPING}", " ")
    words = pc.ascii_split_whitespace(_with_spaces(text))
    numbers, rows = words.flatten(), pc.list_parent_indices(words).to_numpy()
    is_filled = pc.not_equal(numbers, "")
    rows = rows[is_filled.to_numpy(zero_copy_only=False)]
    try:
        parsed = to_numbers(numbers.filter(is_filled))
    except BadCell as bad:
        raise BadCell(int(rows[bad.row]), bad.value) from None
    return pa.LargeListArray.from_arrays(np.searchsorted(rows, np.arange(len(text) + 1)), pa.array(parsed))


def _with_spaces(text: pa.Array) -> pa.Array:
    """Spaces for separators and brackets. A table of bytes is many times faster than a pattern."""
    valid, offsets, content = text.buffers()
    spaced = bytes(content or b"").translate(bytes.maketrans(b",;|()[]{}'\"", b" " * 11))
    return pa.Array.from_buffers(
        text.type, len(text), [valid, offsets, pa.py_buffer(spaced)], offset=text.offset
    )


def _written_out(sparse: re.Match[str]) -> str:
    check_width(int(sparse[1]))
    given = dict(zip(map(int, re.findall(r"\d+", sparse[2])), sparse[3].split(","), strict=False))
    return " ".join(given.get(at, "0") for at in range(int(sparse[1])))
