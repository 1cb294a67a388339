"""Keeping users' text in a CSV file from becoming formulas, and reading such text back."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_RISKY = r"(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def spreadsheet_safe(table: pa.Table) -> pa.Table:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    columns = [_escaped(column) if pa.types.is_string(column.type) else column for column in table.columns]
    return pa.table(columns, names=_escaped(pa.array(table.column_names)).to_pylist())


def _escaped(text: Any) -> Any:
    risky = pc.match_substring_regex(text, f"^{_RISKY}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def unescaped(text: Any) -> Any:
    """An Arrow array of text without such apostrophes. To match ids, apply it to both sides."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'+{_RISKY}", r"\1", max_replacements=1)
