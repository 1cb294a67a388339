"""Columns' names and amounts in sentences."""

import re

from bigclust.text import counted, figure

_UNIT = re.compile(r"[_ (\[](nm|um|µm|mm|cm|m|km|in|ft|px|deg)(2?)[)\]]?$")


def name_and_unit(column: str) -> tuple[str, str]:
    """("area", "mm²") for `area_mm2`. The unit is empty if the name ends in none."""
    if not (found := _UNIT.search(column)) or not found.start():
        return column, ""
    return column[: found.start()].rstrip(), found[1] + ("²" if found[2] else "")


def amount(value: float, column: str, digits: int = 3) -> str:
    return f"{figure(value, digits)} {name_and_unit(column)[1]}".rstrip()


def values_of(count: int, column: str) -> str:
    """ "14 coils", or "14 values of coil_id" where the name is no simple noun."""
    if re.fullmatch(r"[A-Za-z]{2,}", column) and column[-1].lower() not in "sxhy":
        return counted(count, column)
    return f"{counted(count, 'value')} of {column}"


def to_the_minute(time: str) -> str:
    return time[:16].replace("T", " ")
