"""Keeping users' text from becoming formulas."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def spreadsheet_safe(table: pa.Table) -> pa.Table:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""

    def defused(text: Any) -> Any:
        risky = pc.match_substring_regex(text, r"^(\s*[=+\-@]|[\t\r])")
        number = pc.match_substring_regex(text, r"^[+-]?\d+(\.\d+)?$")
        return pc.if_else(pc.and_not(risky, number), pc.binary_join_element_wise("'", text, ""), text)

    columns = [defused(column) if pa.types.is_string(column.type) else column for column in table.columns]
    return pa.table(columns, names=defused(pa.array(table.column_names)).to_pylist())
