"""`votes.json`: each subcluster's class and seriousness. A row's are those of its subcluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.classes.vote import UNKNOWN
from bigclust.data import storage

FORMAT_VERSION = 1
VOTES = "votes.json"


@dataclass(frozen=True)
class Decisions:
    classes: list[str]
    winners: np.ndarray
    confidence: np.ndarray
    seriousness: np.ndarray | None

    def to_bytes(self) -> bytes:
        return storage.to_json({"format_version": FORMAT_VERSION, **vars(self)})

    @classmethod
    def load(cls, run: str) -> "Decisions | None":
        if not (record := storage.read_record(f"{run}/{VOTES}", FORMAT_VERSION)):
            return None
        seriousness = record["seriousness"] and np.array(record["seriousness"])
        return cls(
            record["classes"], np.array(record["winners"]), np.array(record["confidence"], float), seriousness
        )

    def names(self) -> np.ndarray:
        return np.array([*self.classes, UNKNOWN], object)[self.winners]

    def predicted(self, sizes: np.ndarray) -> np.ndarray:
        """From the subclusters' sizes, the rows of each class, and last the unknown."""
        count = len(self.classes) + 1
        return np.bincount(self.winners % count, sizes, count).astype(np.int64)

    def describe(self, clusters: list[dict[str, Any]], parents: np.ndarray, sizes: np.ndarray) -> None:
        """Add to each cluster's line the mean seriousness of its rows."""
        if self.seriousness is not None:
            with np.errstate(invalid="ignore"):
                means = np.bincount(parents, self.seriousness * sizes) / np.bincount(parents, sizes)
            for line in clusters:
                line["seriousness"] = means[line["cluster"]]

    def of_rows(self, subclusters: np.ndarray) -> dict[str, np.ndarray]:
        """A skipped row, whose subcluster is -1, is unknown."""
        tables = {"predicted_class": (self.names(), UNKNOWN), "confidence": (self.confidence, np.nan)}
        tables |= {} if self.seriousness is None else {"seriousness": (self.seriousness, np.nan)}
        return {
            name: np.append(table, np.array([last], table.dtype))[subclusters]
            for name, (table, last) in tables.items()
        }
