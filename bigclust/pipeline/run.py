"""The main job: read, scale, cluster for each k, score, choose, and label every row."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.pipeline.dataset import Dataset, open_dataset
from bigclust.pipeline.folder import Checkpoint, Folder
from bigclust.pipeline.job import (
    FEATURES,
    MODEL,
    ROWS,
    carry_out,
    describe_columns,
    settings_of,
)
from bigclust.pipeline.options import Gaps, Reading, Scoring, Space, split
from bigclust.pipeline.row_isolation import write_row_isolation
from bigclust.pipeline.rows_store import create_rows, write_clusters
from bigclust.pipeline.scaling import Tallied, decide_scaling, unscaled
from bigclust.selection.methods import Method, labelling_of, method_named
from bigclust.selection.sweep import judge, possible, values_of_k
from bigclust.validity.evaluate import chosen_indices, study_options

OUTPUTS = (ROWS, MODEL, FEATURES)


def run(
    X: Any,
    out: str | os.PathLike[str],
    k: int | str | Iterable[int] = range(2, 21),
    *,
    method: str = "kmeans",
    seed: int = 0,
    row_isolation: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """What `bigclust run` does, with its options as keywords. Returns the summary.

    It runs on the current Dask client if there is one, else on Dask's threads.
    """
    seed = options.pop("random_state", seed)
    reading, gaps, space, scoring = split(options, Reading, Gaps, Space, Scoring)
    if scoring.indices is not None:
        scoring = replace(scoring, indices=chosen_indices(scoring.indices, has_truth=True))
    study = study_options(scoring.exact, scoring.n_neighbors, seed, scoring.precision)
    job = _Run(
        X, values_of_k(k), method_named(method), seed, row_isolation, reading, gaps, space, scoring, study
    )
    settings = {"k": job.ks, "method": method, "seed": seed, "row_isolation": row_isolation}
    return carry_out(
        out, X, settings | settings_of(reading, gaps, space, scoring), OUTPUTS, overwrite, job.work
    )


@dataclass
class _Run:
    """Each stage ends in a checkpoint, and later stages see only what that holds."""

    data: Any
    ks: list[int]
    method: Method
    seed: int
    row_isolation: bool
    reading: Reading
    gaps: Gaps
    space: Space
    scoring: Scoring
    study_options: dict[str, Any]

    def work(self, folder: Folder) -> dict[str, Any]:
        dataset = open_dataset(self.data, self.reading, self.seed, lambda: folder.claim(FEATURES))
        dataset = dataset.with_groups(self.space.groups)
        indices = chosen_indices(self.scoring.indices, "truth" in dataset.columns)
        ks = possible(self.ks, dataset.source.n_rows)
        scaled, arrays = folder.checkpointed("scaling", lambda: self._scale(dataset))
        rows = Rows(dataset.source, unscaled(dataset, self.space, self.gaps).taking(arrays), dataset.columns)
        fitted, arrays = folder.checkpointed("clustering", lambda: self._cluster(rows, ks))
        models = [_unpacked(rows, k, record, arrays) for k, record in zip(ks, fitted["models"], strict=True)]
        judged, _ = folder.checkpointed("scoring", lambda: self._score(rows, models, indices))
        model = replace(models[ks.index(judged["k"])], inertia=judged["inertia"])
        labelling, group = labelling_of(model, rows.dtype), create_rows(folder, dataset)
        rows.reduce("writing rows", [write_clusters(group, rows, dataset, labelling)])
        extras = write_row_isolation(group, rows, labelling, self.study_options) if self.row_isolation else {}
        model.save(folder.claim(MODEL))
        notes = [*dataset.notes, *scaled["notes"], *fitted["notes"], *judged["notes"]]
        return {
            **describe_columns(dataset),
            "rows_skipped": fitted["skipped"],
            "groups": scaled["groups"],
            **judged,
            **extras,
            "notes": notes,
            "passes": scaled["reads"] + rows.reads,
        }

    def _scale(self, dataset: Dataset) -> Checkpoint:
        scaled = decide_scaling(dataset, self.space, self.gaps, self.seed)
        return {
            "groups": scaled.groups,
            "notes": scaled.notes,
            "reads": scaled.reads,
        }, scaled.preparation.arrays()

    def _cluster(self, rows: Rows, ks: list[int]) -> Checkpoint:
        tally = Tallied(rows, self.gaps, least=ks[0])
        models = self.method(rows, ks, self.seed)
        records = [{"method": m.method, "n_iter": m.n_iter, "settings": m.settings} for m in models]
        arrays = {
            f"{len(model.centres)} {name}": array
            for model in models
            for name, array in {"centres": model.centres, **model.arrays}.items()
        }
        return {"models": records, "skipped": tally.skipped, "notes": tally.notes}, arrays

    def _score(self, rows: Rows, models: list[Model], indices: list[str]) -> Checkpoint:
        sweep = judge(rows, models, indices, self.study_options)
        lines = {
            k: {"k": k, "inertia": sweep.fitted[k].inertia, "indices": own.to_json()}
            for k, own in sweep.scores.items()
        }
        choice = asdict(sweep.choice)
        clusters = sweep.scores[sweep.best_k].cluster_records()
        return lines[sweep.best_k] | choice | {"sweep": list(lines.values()), "clusters": clusters}, {}


def _unpacked(rows: Rows, k: int, record: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    own = {name.removeprefix(f"{k} "): array for name, array in arrays.items() if name.startswith(f"{k} ")}
    assert rows.preparation
    return Model(
        centres=own.pop("centres"), preparation=rows.preparation, inertia=np.nan, arrays=own, **record
    )
