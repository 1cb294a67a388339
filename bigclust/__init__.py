"""Out-of-core clustering and cluster validation.

The commands, as functions: run, score, predict, label, export, ingest_data, search, compare and demo.
On matrices: the estimators such as KMeans, and evaluate, sweep and neighbors.
"""

import lazy_loader

__version__ = "0.2.0"

# Names load on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
