"""The main job: read, scale, cluster for each k, score, choose, label every row, vote, and report."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bigclust.commands.plan import plan, preflight
from bigclust.data import storage
from bigclust.data.locations import public_name
from bigclust.data.model import Model
from bigclust.data.source import is_path
from bigclust.engine.progress import watcher
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.pipeline.dataset import Dataset, open_dataset
from bigclust.pipeline.evidence import TRIAGE
from bigclust.pipeline.folder import Checkpoint, Folder
from bigclust.pipeline.identity import fingerprint
from bigclust.pipeline.job import FEATURES, MODEL, ROWS, carry_out, describe_columns, settings_of
from bigclust.pipeline.options import Gaps, Reading, Scoring, Space, split
from bigclust.pipeline.refit import Earlier
from bigclust.pipeline.row_isolation import write_row_isolation
from bigclust.pipeline.rows_store import writing_rows
from bigclust.pipeline.scaling import Tallied, decide_scaling, unscaled
from bigclust.pipeline.surveying import Voting, column_names, survey_of, write_and_survey
from bigclust.pipeline.verdict import REPORT, conclude
from bigclust.pipeline.votes import VOTES
from bigclust.selection.methods import Method, labelling_of, method_named
from bigclust.selection.sweep import judge, possible, values_of_k
from bigclust.triage.picks import Draw, Drawn, sampling_rate
from bigclust.triage.subclusters import divide
from bigclust.validity.evaluate import chosen_indices, study_options

OUTPUTS = (ROWS, MODEL, FEATURES, TRIAGE, VOTES, REPORT)


def run(
    X: Any,
    out: str | os.PathLike[str] | None = None,
    k: int | str | Iterable[int] | None = None,
    *,
    method: str | None = None,
    seed: int = 0,
    row_isolation: bool = False,
    from_run: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Cluster X for each k, score, choose, label every row, and report in `out`. Returns the summary.

    X is a table, a matrix, a feature store or images: a path, or a DataFrame or array. `k` is 2 to 20 and
    `method` is "kmeans", or they are those of `from_run`. The work runs on the current Dask client if there
    is one, else on Dask's threads.

    The other keywords are the options that `bigclust run --help` describes:

    - columns: id, truth, by, drop, features, group, na_values, sample
    - files: header, decimal, encoding, key, masks, allow_absent_chunks
    - distances: scale, metric, groups, weights, missing, max_skipped
    - methods: m, min_cluster_size
    - indices: indices, exact, precision, n_neighbors
    - votes: serious, holdout_by
    """
    seed, old = options.pop("random_state", seed), None if from_run is None else Earlier.open(from_run, out)
    ks = values_of_k(k if k is not None else len(old.model.centres) if old else range(2, 21))
    method = method or (old.model.method if old else "kmeans")
    if old:
        old.check_refit(ks, method, options)
        options = old.completing(options, "metric", "holdout_by")
    own = {name: options.pop(name, None) for name in ("m", "min_cluster_size")}
    fit = method_named(method, options.get("exact"), **own)
    reading, gaps, space, scoring, voting = split(options, Reading, Gaps, Space, Scoring, Voting)
    reading, scoring = voting.keeping_its_column(reading, X), scoring.checked(row_isolation)
    settings = {"k": ks, "method": method, "seed": seed, "row_isolation": row_isolation, **own}
    settings["from"] = old and fingerprint(f"{old.location}/{MODEL}")
    settings |= settings_of(reading, gaps, space, scoring, voting)
    if dry_run:
        space = replace(space, scale="none") if old else space  # No read goes to the columns' statistics.
        planned = plan(
            X, ks, method=method, seed=seed, **vars(reading), **vars(gaps), **vars(space), **vars(scoring)
        )
        notes = [*planned["notes"], *_beside_the_plan(out, overwrite, row_isolation)]
        return planned | {"notes": notes, "settings": storage.plain(settings)}
    if out is None:
        raise InputError("Name the folder for the results with -o, or pass --dry-run.")
    study = study_options(scoring.exact, scoring.n_neighbors, seed, scoring.precision)
    fit = partial(old.refit, method) if old else fit
    job = _Run(X, ks, fit, seed, row_isolation, reading, gaps, space, scoring, voting, study, old)
    return carry_out(out, X, settings, OUTPUTS, overwrite, job.work)


def _beside_the_plan(out: Any, overwrite: bool, row_isolation: bool) -> list[str]:
    if overwrite and out is None:
        raise InputError("--overwrite has nothing to replace without -o. Name a folder, or omit it.")
    notes = {
        f"The run would replace what bigclust wrote in {public_name(str(out))}.": overwrite,
        "The figures leave out --row-isolation, which finds every row's neighbours.": row_isolation,
    }
    return [note for note, applies in notes.items() if applies]


@dataclass
class _Run:
    """Each long stage ends in a checkpoint, and later stages see only what that holds."""

    data: Any
    ks: list[int]
    method: Method
    seed: int
    row_isolation: bool
    reading: Reading
    gaps: Gaps
    space: Space
    scoring: Scoring
    voting: Voting
    study_options: dict[str, Any]
    old: Earlier | None

    def work(self, folder: Folder) -> dict[str, Any]:
        like = self.old.layout if self.old else None
        dataset = open_dataset(self.data, self.reading, self.seed, lambda: folder.claim(FEATURES), like=like)
        dataset = dataset.with_groups(self.space.groups)
        indices = chosen_indices(self.scoring.indices, "truth" in dataset.columns)
        ks = possible(self.ks, dataset.source.n_rows)
        rows = Rows(dataset.source, unscaled(dataset, self.space, self.gaps), dataset.columns)
        preflight(rows, ks, folder)
        truth, holdout_by = self.voting.truth(rows), self.voting.column(dataset)
        scaled, rows = self._scaled(folder, dataset)
        fitted, arrays = folder.checkpointed("clustering", partial(self._cluster, rows, ks), rows)
        models = [_unpacked(rows, k, record, arrays) for k, record in zip(ks, fitted["models"], strict=True)]
        rate = sampling_rate(rows, rows.n_rows - fitted["skipped"])
        judged, sample = folder.checkpointed(
            "scoring", partial(self._score, rows, models, indices, rate), rows
        )
        watcher().scored(judged["sweep"])
        model = replace(models[ks.index(judged["k"])], inertia=judged["inertia"])
        labelling = labelling_of(model, rows.dtype)
        parts = divide(
            sample["values"], labelling.labels(Drawn(**sample).as_block()), model.centres, self.seed
        )
        survey = survey_of(rows, labelling, parts, seed=self.seed, truth=truth, holdout_by=holdout_by)
        with writing_rows(folder, dataset) as group:
            evidence, found = write_and_survey(group, rows, dataset, survey, rate)
            extras = (
                write_row_isolation(group, rows, labelling, self.study_options) if self.row_isolation else {}
            )
        model.save(folder.claim(MODEL))
        evidence.save(folder.claim(TRIAGE))
        summary = {
            **describe_columns(dataset),
            **self._for_labelling(folder, dataset),
            "rows_skipped": fitted["skipped"],
            "groups": scaled["groups"],
            **judged,
            **found,
            **extras,
            "moves": self.old and self.old.moves(model, evidence, column_names(rows)),
            "notes": [*dataset.notes, *scaled["notes"], *fitted["notes"], *judged["notes"], *found["notes"]],
            "passes": scaled["reads"] + rows.reads,
        }
        if holdout_by is not None and truth is None:
            summary["notes"].append("No row has a class yet, so --holdout-by is kept for `bigclust label`.")
        summary, files = conclude(folder, summary, evidence, model)
        for name, content in files.items():
            storage.write_bytes(folder.claim(name), content)
        return summary

    def _for_labelling(self, folder: Folder, dataset: Dataset) -> dict[str, Any]:
        """What later labels need to know. `data_digest` is the same for runs that have the same rows."""
        reading, id = self.reading, dataset.ids and dataset.ids[0]
        rows = [folder.identity["data"], dataset.source.n_rows, id, reading.key, reading.sample and self.seed]
        return {
            "name": Path(public_name(str(self.data))).name if is_path(self.data) else None,
            "id": id,
            "data_digest": hashlib.sha256(json.dumps(rows).encode()).hexdigest(),
            "serious": self.voting.serious or (self.old.summary["serious"] if self.old else ()),
            "holdout_by": self.voting.holdout_by,
        }

    def _scaled(self, folder: Folder, dataset: Dataset) -> tuple[dict[str, Any], Rows]:
        def decide() -> Checkpoint:
            scaled = decide_scaling(dataset, self.space, self.gaps, self.seed)
            record = {"groups": scaled.groups, "notes": scaled.notes, "reads": scaled.reads}
            return record, scaled.preparation.arrays()

        if self.old:
            self.old.check(self.gaps)
            record = {"groups": self.old.summary["groups"], "notes": [], "reads": 0}
            preparation = self.old.model.preparation_for(dataset.source, self.gaps.missing)
        else:
            record, arrays = folder.checkpointed("scaling", decide)
            preparation = unscaled(dataset, self.space, self.gaps).taking(arrays)
        return record, Rows(dataset.source, preparation, dataset.columns)

    def _cluster(self, rows: Rows, ks: list[int]) -> Checkpoint:
        tally = Tallied(rows, self.gaps, least=ks[0])
        models = self.method(rows, ks, self.seed)
        records = [{"method": m.method, "n_iter": m.n_iter, "settings": m.settings} for m in models]
        # One tree and its training rows may serve every k.
        shared = {n for n, a in models[0].arrays.items() if all(m.arrays.get(n) is a for m in models)}
        arrays = {
            f"{'all' if name in shared else len(model.centres)} {name}": array
            for model in models
            for name, array in {"centres": model.centres, **model.arrays}.items()
        }
        return {"models": records, "skipped": tally.skipped, "notes": tally.notes}, arrays

    def _score(self, rows: Rows, models: list[Model], indices: list[str], rate: float) -> Checkpoint:
        """Its first read also draws the sample from which the subclusters are made."""
        sample: dict[str, np.ndarray] = {}
        rows.on_next_read(Draw(rate, self.seed), lambda drawn: sample.update(vars(drawn)))
        sweep = judge(rows, models, indices, self.study_options)
        lines = {
            k: {"k": k, "inertia": sweep.fitted[k].inertia, "indices": own.to_json()}
            for k, own in sweep.scores.items()
        }
        choice = asdict(sweep.choice)
        clusters = sweep.scores[sweep.best_k].cluster_records()
        return lines[sweep.best_k] | choice | {"sweep": list(lines.values()), "clusters": clusters}, sample


def _unpacked(rows: Rows, k: int, record: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    own = {name.partition(" ")[2]: a for name, a in arrays.items() if name.startswith((f"{k} ", "all "))}
    assert rows.preparation
    return Model(
        centres=own.pop("centres"), preparation=rows.preparation, inertia=np.nan, arrays=own, **record
    )
