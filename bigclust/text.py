"""Numbers, lists and users' text as people read them, in messages, on the terminal and on pages."""

from collections.abc import Iterable, Sequence

_LONGEST_NAME = 80  # A cell may hold a megabyte, and a message only needs enough to recognise it.
_HARMLESS = "\n\u00a0\u202f\u3000\u200c\u200d"  # other spaces, and the joiners that Persian and emoji need


def and_more(items: Sequence[str], most: int = 12, total: int | None = None) -> str:
    """The first items, and how many are left of `total`, which by default is all of them."""
    rest = (len(items) if total is None else total) - min(most, len(items))
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def quoted(name: str) -> str:
    """In quotes, which show its spaces and keep it apart from the message, and otherwise as typed."""
    return f"'{name[:_LONGEST_NAME]}'".replace("\n", "\\n")


def listed(names: Iterable[str], most: int = 12) -> str:
    return and_more([quoted(name) for name in names], most)


def span(numbers: Sequence[int]) -> str:
    """Ascending numbers, as "2 to 20" if none is left out."""
    if len(numbers) > 2 and numbers[-1] - numbers[0] + 1 == len(numbers):
        return f"{numbers[0]} to {numbers[-1]}"
    return and_more(list(map(str, numbers)))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float | None) -> str:
    """Never rounded to 0% or 100%, since "none" and "all" say more than the figure."""
    if share is None or share != share:
        return "-"
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.0%}" if share in (0, 1) or 0.095 <= share < 0.995 else f"{share:.1%}"


def figure(value: float | None, digits: int = 3) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:,.0f}" if 10**3 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def printable(text: str) -> str:
    """Users' text must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c in _HARMLESS else repr(c)[1:-1] for c in text)
