"""Reading the folders of format version 1, which kept `triage.zarr` and `votes.json`.

They are converted in memory, and their files stay as they are. They have no coordinates, so a row that was
not kept is taken to lie at its subcluster's centre. Their votes give the classes until a label is added.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.classes.decisions import Decider, Decisions
from bigclust.classes.embedding import Embedding
from bigclust.classes.labels import serious_classes
from bigclust.classes.similarity import Similarity
from bigclust.classes.subclusters import Located, Regions, Subclusters
from bigclust.data import storage
from bigclust.data.locations import public_name
from bigclust.data.zarr_source import read_whole
from bigclust.errors import InputError
from bigclust.runs.contents.sketch import KeptRows, Reference, Sketch

VOTES, IMAGE_COLUMN = "votes.json", "file"
_VERSION, _TRIAGE = 1, "triage.zarr"


def upgraded_summary(saved: Any) -> Any:
    """The JSON of a summary, with today's keys."""
    results = saved.get("classification")
    if results and (held_out := results["held_out"]) and "yardsticks" in held_out:
        held_out["baselines"] = held_out.pop("yardsticks")
    for group in (*saved.get("profiles", ()), *saved.get("far_groups", ())):
        for examples in (group.get("members", ()), *group.get("examples", {}).values()):
            for example in examples:
                example["cluster"] = group["cluster"]
    known = [line["class"] for line in results["classes"]] if results else []
    present, absent = serious_classes(saved.get("serious"), known)
    return saved | {"serious": present + absent}


@dataclass(frozen=True)
class StoredVotes:
    """Each subcluster's class, by the majority of its labels."""

    classes: list[str]
    winners: list[int]
    confidence: list[float]
    seriousness: list[float] | None
    format_version: int = _VERSION

    @staticmethod
    def load(run: str) -> "StoredVotes | None":
        return storage.read_as(StoredVotes, f"{run}/{VOTES}", _VERSION)


@dataclass(frozen=True, eq=False)
class VoteDecider(Decider):
    votes: StoredVotes

    def decide(self, rows: np.ndarray, located: Located, truth: np.ndarray) -> Decisions:
        votes, count = self.votes, len(self.votes.winners)
        places = np.where(located.subclusters < count, located.subclusters, -1)  # A new group has no vote.
        tables = (
            (votes.winners, -1),
            (votes.confidence, np.nan),
            (votes.seriousness or [np.nan] * count, np.nan),
        )
        return Decisions(
            self.labels.at(rows, truth), *(np.append(table, last)[places] for table, last in tables)
        )


def load_sketch(run: str) -> tuple[Sketch, Reference]:
    saved = storage.read_json(f"{run}/{_TRIAGE}/triage.json", _VERSION)
    if saved is None:
        raise InputError(
            f"{public_name(run)} has no {_TRIAGE}. Restore it or, if this is a prediction of an earlier "
            "release, repeat `bigclust predict` with --overwrite."
        )

    def read(name: str) -> np.ndarray:
        return read_whole(f"{run}/{_TRIAGE}/{name}") if name in saved["arrays"] else np.zeros(0, int)

    values, sizes, sampled = read("kept_values"), read("sizes"), read("sampled")
    parents = read("subclusters_levels")[0]
    # Nothing is projected or rounded, so that new rows fall into the same subclusters as they did.
    fitted = Embedding.fit(values[sampled])
    embedding = Embedding(fitted.origin, fitted.unit, None, "float32")
    regions = Regions(
        embedding.apply(read("subclusters_centres")), read("subclusters_weights") * fitted.unit**2
    )
    coordinates, places = embedding.apply(values), read("kept_subclusters")
    stands_for = sampled * sizes.sum() / sampled.sum()
    kept = KeptRows(
        read("kept_rows"),
        coordinates,
        read("kept_clusters"),
        read("kept_distances"),
        read("kept_classes"),
        places,
        regions.novelty(coordinates, places),
        stands_for,
        np.array([str(id) for id in read("ids")], object),
    )
    classes, counts, k = read("classes").tolist(), read("ballots_counts"), parents[-1] + 1
    subclusters = Subclusters(regions, parents)
    sketch = Sketch(
        embedding,
        subclusters,
        Similarity.fit(coordinates[sampled], places[sampled], subclusters),
        sizes,
        kept,
        {IMAGE_COLUMN: read("files").astype(object)} if "files" in saved["arrays"] else {},
        np.zeros(0, np.int64),
        classes,
        np.bincount(read("ballots_classes"), counts, len(classes)).astype(np.int64),
        np.bincount(parents[read("ballots_subclusters")], counts, k).astype(np.int64),
    )
    return sketch, Reference.of(values[sampled], kept, np.bincount(parents, sizes).astype(np.int64))
