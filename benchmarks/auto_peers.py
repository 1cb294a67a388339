"""Methods that need no k, at their own defaults. Each takes rows and a seed."""

import numpy as np

_COMPONENTS = 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 26, 35, 50


def reduced(values):
    """Wide rows get 50 principal axes first, as these methods' guides advise."""
    from sklearn.decomposition import PCA

    return PCA(50, random_state=0).fit_transform(values) if min(values.shape) > 50 else values


def hdbscan(values, seed):
    from fast_hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=max(5, len(values) // 200)).fit_predict(reduced(values))


def evoc(values, seed):
    from evoc import EVoC

    return EVoC(random_state=seed).fit_predict(values.astype("f4"))


def leiden(values, seed):
    import igraph
    import leidenalg
    from sklearn.neighbors import kneighbors_graph

    edges = np.column_stack(kneighbors_graph(reduced(values), 15, n_jobs=-1).nonzero())
    graph = igraph.Graph(len(values), edges).simplify()
    return np.array(
        leidenalg.find_partition(graph, leidenalg.ModularityVertexPartition, seed=seed).membership
    )


def umap_hdbscan(values, seed):
    from umap import UMAP

    return hdbscan(UMAP(min_dist=0, random_state=seed).fit_transform(reduced(values)), seed)


def mixture_by_bic(values, seed):
    """The search ends when two sizes in a row bring no gain."""
    from sklearn.mixture import GaussianMixture

    values, fits = reduced(values).astype(float), []
    for count in _COMPONENTS:
        fitted = GaussianMixture(count, reg_covar=1e-4, random_state=seed).fit(values)
        fits.append((fitted.bic(values), count, fitted))
        if fits.index(min(fits)) < len(fits) - 2:
            break
    return min(fits)[2].predict(values)


PEERS = {
    "HDBSCAN": hdbscan,
    "EVoC": evoc,
    "Leiden": leiden,
    "UMAP, HDBSCAN": umap_hdbscan,
    "Gaussian mixture, BIC": mixture_by_bic,
}
