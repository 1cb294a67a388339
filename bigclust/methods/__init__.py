"""The clustering methods. Each is a module of this package with a declaration named METHOD.

The command line reads the list, so nothing heavy is imported until a method is asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from bigclust.errors import InputError

if TYPE_CHECKING:
    from bigclust.methods.method import Method

TITLES = {
    "auto": "clusters and their number from the data",
    "kmeans": "k-means",
    "minibatch": "mini-batch k-means",
    "fuzzy": "fuzzy c-means",
    "ward": "Ward's method",
    "single": "single link",
}
NAMES = tuple(TITLES)


def method_named(name: str | None) -> "Method":
    if name not in TITLES:
        raise InputError(f"There is no method {name!r}. Choose one of {', '.join(NAMES)}.")
    return import_module(f"{__name__}.{name}").METHOD
