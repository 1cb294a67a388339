"""Every contender as a function that returns centres and the labels of all rows."""

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster
import superkmeans
from faiss.contrib import e_means

import bigclust

STEPS = 20


def estimator(model, values, train=None):
    model.fit(values if train is None else train)
    return model.cluster_centers_, model.labels_ if train is None else model.predict(values)


def with_faiss(kind, values, k, start=None, **settings):
    model = kind(values.shape[1], k, min_points_per_centroid=1, **settings)
    model.train(values, init_centroids=start)
    return model.centroids, model.assign(values)[1]


def with_superkmeans(values, k, **settings):
    values = values.astype("f4", copy=False)
    model = superkmeans.SuperKMeans(k, values.shape[1], **settings)
    centres = model.train(values)
    return centres, model.assign(values, centres)


def refined_hierarchy(values, k):
    """With its quicker way to label the rows that it was trained on, which is not quite exact."""
    model = superkmeans.SuperKMeans(k, values.shape[1], hierarchical=True, iters_refinement=3)
    centres = model.train(values)
    return centres, model.assign_training_points(values, centres)


def with_e_means(kind, values, k, **settings):
    values = values.astype("f4", copy=False)
    if kind is not e_means.NumpyEmeans:
        import torch

        values = torch.from_numpy(values)
    model = kind(values.shape[1], k, capture_assignments=False, **settings)
    centres = model.train(values)[0]
    return np.asarray(centres), np.asarray(model.assign(values)[1])


def with_dask_ml(values, k, **settings):
    import dask.array
    import dask_ml.cluster

    lazy = values if isinstance(values, dask.array.Array) else dask.array.from_array(values, (1 << 16, -1))
    model = dask_ml.cluster.KMeans(k, **settings).fit(lazy)
    return model.cluster_centers_, model.labels_.compute()


def lloyd_contenders(columns):
    """Functions of (values, centres). The SuperKMeans builds take no centres and draw their own rows."""

    def steps(kind, **extra):
        return lambda x, c: estimator(kind(len(c), init=c, n_init=1, max_iter=STEPS, tol=0, **extra), x)

    every_row = {"niter": STEPS, "max_points_per_centroid": 1 << 20}
    contenders = {
        "bigclust": steps(bigclust.KMeans),
        "scikit-learn": steps(sklearn.cluster.KMeans),
        "scikit-learn-intelex": steps(sklearnex.cluster.KMeans),
        "scikit-learn Elkan": steps(sklearn.cluster.KMeans, algorithm="elkan"),
        "faiss": lambda x, c: with_faiss(faiss.Kmeans, x, len(c), c.astype("f4"), **every_row),
        "superkmeans": lambda x, c: with_superkmeans(
            x,
            len(c),
            hierarchical=False,
            iters=STEPS,
            sampling_fraction=1.0,
            max_points_per_cluster=1 << 20,
            early_termination=False,
        ),
        "dask-ml": lambda x, c: with_dask_ml(x, len(c), init=c, max_iter=STEPS, tol=0),
    }
    if columns >= 32:
        contenders["faiss SuperKmeans"] = lambda x, c: with_faiss(faiss.SuperKmeans, x, len(c), **every_row)
    return contenders


def default_fit(kind):
    return lambda x, k, seed: estimator(kind(k, random_state=seed), x)


def fit_ladders(rows, columns, k):
    """For each peer, settings from cheap to thorough, as functions of (values, k, seed)."""

    def on_sample(kind, size, **extra):
        def fit(x, k, seed):
            some = np.sort(
                np.random.default_rng(seed + 1000).choice(len(x), min(size, len(x)), replace=False)
            )
            return estimator(kind(k, random_state=seed, **extra), x, x[some] if size < len(x) else None)

        return fit

    def sampled(kind, **extra):
        sizes = sorted(
            {min(rows, size) for size in (1 << 13, 1 << 15, 1 << 17, 1 << 19, rows) if size > 8 * k}
        )
        return {f"{size:,} rows": on_sample(kind, size, **extra) for size in sizes}

    def by_faiss(kind, efforts, **extra):
        return {
            f"{each} rows a centre, {steps} steps": lambda x, k, seed, each=each, steps=steps: with_faiss(
                kind, x, k, niter=steps, max_points_per_centroid=each, seed=seed, **extra
            )
            for each, steps in efforts
        }

    def by_e_means(kind):
        return {
            f"{each} rows a centre, {epochs} epochs": lambda x, k, seed, each=each, epochs=epochs: (
                with_e_means(kind, x, k, nepochs=epochs, max_points_per_centroid=each, seed=seed)
            )
            for each, epochs in [(256, 3), (1024, 5), (4096, 5), (16384, 5), (16384, 15)]
        }

    efforts = [(256, 25), (1024, 50), (4096, 100)]
    ladders = {
        "scikit-learn": sampled(sklearn.cluster.KMeans),
        "scikit-learn, 5 starts": sampled(sklearn.cluster.KMeans, n_init=5),
        "scikit-learn-intelex": sampled(sklearnex.cluster.KMeans),
        "scikit-learn mini-batch": {
            f"batches of {size}": lambda x, k, seed, size=size: estimator(
                sklearn.cluster.MiniBatchKMeans(k, batch_size=size, random_state=seed), x
            )
            for size in (1024, 8192)
        },
        "faiss": by_faiss(faiss.Kmeans, efforts),
        "faiss k-means++": by_faiss(
            faiss.Kmeans, efforts, init_method=faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS
        ),
        "faiss e-means": by_e_means(e_means.NumpyEmeans),
        "faiss e-means on torch": by_e_means(e_means.Emeans),
        "superkmeans": {
            "default": lambda x, k, seed: with_superkmeans(x, k, seed=seed),
            "1024 rows a centre, 50 steps": lambda x, k, seed: with_superkmeans(
                x,
                k,
                seed=seed,
                hierarchical=False,
                iters=50,
                sampling_fraction=1.0,
                max_points_per_cluster=1024,
            ),
        },
    }
    if columns >= 32:
        ladders["faiss SuperKmeans"] = by_faiss(faiss.SuperKmeans, efforts)
    return ladders
