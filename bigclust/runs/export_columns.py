"""The columns that `export` writes, for any rows of a finished folder."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from bigclust.classes.decisions import Decider, names_of
from bigclust.images.duplicates import HASH_COLUMN
from bigclust.runs.contents.pictures import resolved
from bigclust.runs.contents.reader import RunContents, Selection

_DECIDED = ("label", "predicted_class", "confidence", "seriousness")


class RunColumns:
    """It can be pickled and shared between threads, and every selection has the same schema.

    Attributes
    ----------
    id : the title of the first column, which holds the ids or else the rows' numbers.
    time : the title of the column of times, if there is one.
    names : all the titles, in order.
    titles : of the context columns, by their names. One that has the name of a result gets "_input" after it.
    """

    def __init__(self, run: RunContents, decider: Decider) -> None:
        self._run, self._decider, self.n_rows = run, decider, run.n_rows
        results = ["cluster", "distance"]
        if decider:
            results += _DECIDED if decider.serious.any() else _DECIDED[:-1]
        results += ["unfamiliar"] if run.is_first_release else ["novelty", "unfamiliar"]
        results += [name for name in ("new_group", "isolation") if run.store.has(name)]
        count = run.store["membership"].n_columns if run.store.has("membership") else 0
        self._memberships = {f"membership_{cluster}": cluster for cluster in range(count)}
        results += self._memberships
        self.id = f"{run.id_name}_id" if run.id_name in results else run.id_name or "row"
        self.names, self.titles = [self.id, *results], dict[str, str]()
        for name in (name for name in run.context if name != HASH_COLUMN):
            title = name
            while title in self.names or (title != name and title in run.context):
                title += "_input"
            self.titles[name] = title
            self.names.append(title)
        layout = run.summary.layout
        self.time = self.titles.get(layout.roles.time or "") if layout else None

    @property
    def schema(self) -> pa.Schema:
        return self.read(0, 1).schema

    def read(self, start: int, stop: int, names: Sequence[str] | None = None) -> pa.Table:
        """The rows from `start` up to `stop`."""
        return self._table(slice(start, stop), self.names if names is None else names)

    def take(self, rows: Sequence[int] | np.ndarray, names: Sequence[str] | None = None) -> pa.Table:
        """These rows, in this order."""
        return self._table(np.asarray(rows, np.int64), self.names if names is None else names)

    def _table(self, rows: Selection, names: Sequence[str]) -> pa.Table:
        run, context = self._run, {title: name for name, title in self.titles.items()}
        ready: dict[str, np.ndarray] = {}
        wanted = (set(_DECIDED) - set(context)).intersection(names) if self._decider else set()
        if wanted == {"label"}:  # That needs no classifier.
            labels = self._decider.labels.at(run.numbers(rows), run.truth(rows))
            ready["label"] = names_of(labels, self._decider.classes, None)
        elif wanted:
            decided = self._decider.decide(run.numbers(rows), run.located(rows), run.truth(rows))
            classes = self._decider.classes
            ready["label"] = names_of(decided.labels, classes, None)
            ready["predicted_class"] = names_of(decided.classes, classes)
            ready["confidence"], ready["seriousness"] = decided.confidence, decided.seriousness
        if self._memberships.keys() & names:
            ready |= dict(zip(self._memberships, run.entries("membership", rows).T, strict=True))

        def column(title: str) -> pa.Array:
            if title in context and context[title] == run.summary.image:
                return _as_arrow(resolved(run.context_entries(context[title], rows), run.location))
            if title in context:
                return _as_arrow(run.context_entries(context[title], rows), run.zones.get(context[title]))
            if title == self.id:
                return _as_arrow(run.entries("id", rows) if run.id_name else run.numbers(rows))
            return _as_arrow(ready[title] if title in ready else run.entries(title, rows))

        return pa.table({title: column(title) for title in names})


def _as_arrow(values: np.ndarray, zone: str | None = None) -> pa.Array:
    if values.dtype.kind in "OUT":
        return pa.array(values.astype(object, copy=False), pa.string())
    array = pa.array(values, from_pandas=True)
    return array.cast(pa.timestamp(array.type.unit, zone)) if zone else array
