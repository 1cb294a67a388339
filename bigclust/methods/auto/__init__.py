"""Finding the clusters and their number.

A sample that keeps rare groups (`sampling`) is rid of vast `gaps` and of `ties`, mapped to few whitened axes
(`subspace`) and cut into many small `communities` of its neighbour `graph`. These merge (`merging`) into
chains of Gaussian `components`, until a `valley` in the density lies between any two clusters: that is the
`partition`. A `mixture` of Student's t then labels every row (`labelling`), and the communities are the
leaves of a `tree` that gives the other `levels`. `discovery` runs the steps on a sample, and `fit` on all
the rows.
"""

from bigclust.methods.auto.fit import fit_auto, refit_auto
from bigclust.methods.auto.labelling import cuts_of
from bigclust.methods.auto.levels import levels_of, model_at
from bigclust.methods.method import Method

METHOD = Method(
    name="auto",
    fit=fit_auto,
    labellings=cuts_of,
    refit=refit_auto,
    levels=levels_of,
    cut=model_at,
    reads=2,
    chooses_k=True,
    estimator="bigclust.estimators.auto:AutoCluster",
)
