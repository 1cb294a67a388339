"""Find the kinds of defect in inspection data, out of core.

The commands, as functions: run, review, label, predict, cut, export, score, ingest_data, search, compare
and demo. On matrices: the estimators such as AutoCluster and KMeans, and evaluate, sweep and neighbors.
"""

import lazy_loader

__version__ = "0.2.0"

# Names load on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
