"""`bigclust search`: the rows most like some examples, refined by feedback."""

import numbers
import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bigclust.api.options import Searchable, SearchOptions
from bigclust.data.preparation import distance_from_squared
from bigclust.data.source import is_path
from bigclust.data.zarr_source import ZarrArray
from bigclust.engine.missingness import SkipLimit
from bigclust.engine.rows import Rows
from bigclust.errors import InputError, whole_number
from bigclust.options import takes
from bigclust.report import text
from bigclust.retrieval.lookup import entries_at, rows_with
from bigclust.retrieval.ranking import Hits, Rank
from bigclust.runs.inputs import open_for_retrieval, require_workers_to_read
from bigclust.runs.job import supervised
from bigclust.runs.summaries.retrieval_summary import SearchSummary
from bigclust.text import listed

if TYPE_CHECKING:
    import pandas

MOST_RESULTS = 10_000
Vector = tuple[float, ...]
Given = str | Vector  # The text is an id, a row's number, a vector from the command line, or an image's path.
Example = int | Vector | str  # a row's number, a vector, or the path of a new image


@takes(SearchOptions)
def search(options: SearchOptions) -> SearchSummary:
    """The `n` rows most like the examples, as the summary's `results`.

    `bigclust.Search` gives DataFrames, and keeps its feedback from round to round.
    """
    if options.seed and not options.sample and options.scale != "robust":
        raise InputError("--seed is for --sample and --scale robust: a search is not random. Omit it.")
    with Search(**vars(options.part(Searchable))) as searching:
        searching.next(options.like, options.unlike, options.n)
    assert searching.summary is not None
    return searching.summary.shown_as(text.of_search(searching.summary))


class Search:
    """A search that keeps its feedback from round to round, and never shows a row twice.

    `data` and the options are those of `bigclust.run`. Each call to `next` reads the features once.
    """

    def __init__(self, data: Any, *, seed: int = 0, **options: Any) -> None:
        takes(Searchable)(self._open)(data, seed=seed, **options)
        self._verdicts: dict[Example, bool] = {}
        self._values: dict[Example, np.ndarray] = {}  # of every example, and every row that was shown
        self._rows_named: dict[str, set[int]] = {}
        self.summary: SearchSummary | None = None
        """The last round, as `bigclust search --json` prints it."""

    def _open(self, options: Searchable) -> None:
        self._limit = SkipLimit(options.max_skipped)
        self._scratch = tempfile.TemporaryDirectory(prefix="bigclust-")
        with supervised("search"):
            dataset, self._scaled = open_for_retrieval(
                options.data, options, options.seed, self._scratch.name
            )
        how, self._factors = self._scaled.preparation, np.ones(dataset.source.n_columns)
        if how.scaling and how.scaling.is_linear and how.metric == "euclidean":
            # Offsets cancel, and `Rank` applies the factors.
            self._factors, how = how.scaling.factor, replace(how, scaling=None)
        self._dataset, self._preparation = dataset, how
        self._ids = dataset.ids[1] if dataset.ids and isinstance(dataset.ids[1], ZarrArray) else None

    def next(self, like: Any = (), unlike: Any = (), n: int = 20) -> "pandas.DataFrame":
        """The best `n` rows that were neither shown nor named before.

        `like` and `unlike` add to the feedback: ids, row numbers if there are no ids, vectors of floats in
        the features' own units, or paths of new images. A later verdict on a row replaces an earlier one.
        """
        import pandas

        if whole_number("The number of results", n, 1) > MOST_RESULTS:
            raise InputError(
                f"{n:,} results were asked for and the limit is {MOST_RESULTS:,}. Ask for fewer."
            )
        with supervised("search"):  # The cluster may have changed since the last round.
            require_workers_to_read(self._dataset)
            return pandas.DataFrame(self._round(_listed(like), _listed(unlike), n))

    def _round(self, liked: list[Given], unliked: list[Given], n: int) -> dict[str, list[Any]]:
        examples = self._identify([*liked, *unliked])
        new = {examples[name]: True for name in liked}
        if both := [str(name) for name in unliked if examples[name] in new]:
            raise InputError(f"{listed(both)} cannot be both liked and unliked. Keep one verdict.")
        verdicts = self._verdicts | new | {examples[name]: False for name in unliked}
        if not any(verdicts.values()):
            raise InputError("A search needs something to look for. Name an example with --like.")
        values = self._values | self._read({e: name for name, e in examples.items() if e not in self._values})
        rows = Rows(self._dataset.source, self._preparation, keep=False, limit=self._limit)
        matrix, is_liked = np.array([values[e] for e in verdicts]), np.array(list(verdicts.values()))
        hidden = np.array([e for e in values if isinstance(e, int)], np.int64)
        (hits,) = rows.reduce(
            "searching", [Rank(matrix[is_liked], matrix[~is_liked], self._factors, hidden, n)]
        )
        results = self._describe(hits, with_unliked=not is_liked.all())

        # Only now, so that a round which fails changes nothing.
        self._verdicts = verdicts
        self._values = values | dict(zip(hits.rows.tolist(), hits.values, strict=True))
        for name, example in [*examples.items(), *zip(results["id"], hits.rows.tolist(), strict=True)]:
            if isinstance(example, int):
                self._rows_named.setdefault(str(name), set()).add(example)
        self.summary = SearchSummary(
            rows=rows.n_rows,
            n_features=rows.n_columns,
            id_column=self._dataset.ids[0] if self._dataset.ids else None,
            rows_skipped=rows.counted().skipped,
            groups=self._scaled.groups,
            results=[dict(zip(results, line, strict=True)) for line in zip(*results.values(), strict=True)],
            notes=[*self._dataset.notes, *self._scaled.notes, *rows.counted().notes(rows.source)],
            passes=self._dataset.reads + self._scaled.reads + rows.reads,
        )
        return results

    def close(self) -> None:
        """Remove the temporary store into which a table or images were read."""
        self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _identify(self, given: Sequence[Given]) -> dict[Given, Example]:
        found = {name: sorted(self._rows_named.get(name, ())) for name in given if isinstance(name, str)}
        new, n_rows = [name for name in found if not found[name]], self._dataset.source.n_rows
        if self._ids is None:
            found |= {name: [int(name)] for name in new if name.isdecimal() and float(name) < n_rows}
        elif new:
            found |= rows_with(self._ids, new)
        if twice := [name for name, rows in found.items() if len(rows) > 1]:
            raise InputError(
                f"More than one row has the id {listed(twice)}: see rows {found[twice[0]][0]} and "
                f"{found[twice[0]][1]}. Choose an --id column whose values are unique."
            )
        if unknown := [
            name for name, rows in found.items() if not (rows or _vector(name) or _is_image(name))
        ]:
            if self._ids is None:
                raise InputError(
                    f"There is no row {listed(unknown)}. The data has no ids, so give row numbers from 0 to "
                    f"{n_rows - 1}, or name the column of ids with --id."
                )
            raise InputError(
                f"No row has the id {listed(unknown)}. Ids match as text, and the first is "
                f"{entries_at(self._ids, [0])[0]!r}. Check their leading zeros and letter case."
            )
        examples = {name: rows[0] if rows else _vector(name) or name for name, rows in found.items()}
        return {each: examples[each] if isinstance(each, str) else each for each in given}

    def _prepared(self, example: Example, name: Given, stored: np.ndarray) -> np.ndarray:
        block = self._preparation.apply(example if isinstance(example, int) else 0, stored[None].copy(), {})
        if not len(block):
            fault = "is all zeros" if block.faults is None else "has missing values (see --missing mean)"
            raise InputError(f"The example {name!r} {fault}, so it has no distances. Choose another.")
        return block.values[0]

    def _read(self, names: dict[Example, Given]) -> dict[Example, np.ndarray]:
        rows = [example for example in names if isinstance(example, int)]
        stored: dict[Example, np.ndarray] = dict(
            zip(rows, entries_at(self._dataset.source, rows), strict=True)
        )
        stored |= {example: self._features_of(example) for example in names if not isinstance(example, int)}
        return {example: self._prepared(example, name, stored[example]) for example, name in names.items()}

    def _features_of(self, new: Vector | str) -> np.ndarray:
        source, store = self._dataset.source, self._dataset.store
        if isinstance(new, tuple):
            if len(new) != source.n_columns:
                raise InputError(
                    f"The vector has {len(new):,} values, and the data has {source.n_columns:,} features."
                )
            return np.array(new)
        from bigclust.ingest.images import describe_as

        if store is None:
            raise InputError(f"{new!r} is an image, but the features are not bigclust's image descriptors.")
        return describe_as(new, store.layout, source.names or ())

    def _describe(self, hits: Hits, with_unliked: bool) -> dict[str, list[Any]]:
        rows, metric = hits.rows, self._preparation.metric
        results = {
            "id": entries_at(self._ids, rows) if self._ids else rows,
            "row": rows,
            "distance": distance_from_squared(hits.liked.astype(float), metric),
        }
        if with_unliked:
            results["distance_to_unlike"] = distance_from_squared(hits.unliked.astype(float), metric)
        if (truth := self._dataset.columns.get("truth")) is not None:
            results["class"] = entries_at(truth, rows)
        return {name: values.tolist() for name, values in results.items()}


def _is_image(name: str) -> bool:
    from bigclust.images.regions import parse_reference

    file, _ = parse_reference(name)
    return file.is_image and (Path(name.partition("#xywh")[0]).is_file() or Path(file.root).is_file())


def _vector(text: str) -> Vector | None:
    try:
        return tuple(map(float, text.strip("[]").split(","))) if "," in text else None
    except ValueError:
        return None


def _listed(given: Any) -> list[Given]:
    """One example or several."""
    if is_path(given) and str(given).lower().endswith(".npy") and Path(given).is_file():
        try:
            return _listed(np.load(given).astype(float))
        except (ValueError, EOFError):
            raise InputError(
                f"{given} is not a NumPy file of numbers. Save the vector with np.save."
            ) from None
    if isinstance(given, Iterable) and not isinstance(given, str):
        parts = list(given)
        if len(parts) > 1 and any(isinstance(part, float | np.floating) for part in parts):
            with suppress(TypeError, ValueError):  # Else the float among them is named.
                return [tuple(map(float, parts))]
        return [name for part in parts for name in _listed(part)]
    if isinstance(given, bool) or not isinstance(given, str | os.PathLike | numbers.Integral):
        raise InputError(f"The example {given!r} is not an id, a row number, a vector or an image's path.")
    return [str(given)]
