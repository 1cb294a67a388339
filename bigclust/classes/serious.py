"""The classes that `--serious` names."""

from collections.abc import Sequence

from bigclust.errors import InputError
from bigclust.options import Names


def serious_classes(given: Names | None, classes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that are among the classes, in any letter case, and the others."""
    entries = [given] if isinstance(given, str | int) else given or ()
    terms = [
        t.strip() for e in map(str, entries) for t in ([e] if e in classes else e.split(",")) if t.strip()
    ]
    spelt = {name.casefold(): name for name in classes} | {name: name for name in classes}
    names = list(dict.fromkeys(spelt.get(term) or spelt.get(term.casefold(), term) for term in terms))
    return [name for name in names if name in classes], [name for name in names if name not in classes]


def check_serious(given: Names | None, classes: Sequence[str]) -> None:
    if absent := serious_classes(given, classes)[1]:
        raise InputError(f"--serious: no row has the class {absent[0]!r}. Choose from {list(classes[:40])}.")
