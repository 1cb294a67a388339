"""Out-of-core clustering and cluster validation.

The commands, as functions: run, score, predict, label, export, ingest_data, search, compare and demo.
On matrices: the estimators such as KMeans, and evaluate, sweep and neighbors.
"""

import importlib
from typing import Any

__version__ = "0.1.0.dev0"

# Names load on first use, so that the command line starts at once.
_HOMES = {
    "ChunkError": "errors",
    "ClusteringWarning": "errors",
    "FuzzyCMeans": "estimators.fuzzy",
    "InputError": "errors",
    "KMeans": "estimators.kmeans",
    "MajorityVoteClassifier": "estimators.vote",
    "MiniBatchKMeans": "estimators.kmeans",
    "Score": "validity.score",
    "Search": "commands.search",
    "SingleLink": "estimators.hierarchy",
    "Ward": "estimators.hierarchy",
    "compare": "cli.functions",
    "connected": "cluster.connect",
    "demo": "cli.functions",
    "evaluate": "validity.evaluate",
    "export": "commands.export",
    "ingest_data": "cli.functions",  # `bigclust.ingest` is a package.
    "label": "cli.functions",
    "load": "estimators.loading",
    "neighbors": "neighbours.search",
    "open_features": "data.inputs",
    "predict": "cli.functions",
    "run": "cli.functions",
    "score": "cli.functions",
    "search": "cli.functions",
    "sweep": "selection.sweep",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bigclust' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bigclust.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
