"""`bigclust search`: the rows most like some examples, refined by feedback."""

import numbers
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bigclust.api.options import Searchable, SearchOptions
from bigclust.data.preparation import distance_from_squared
from bigclust.data.source import Source, is_path
from bigclust.data.zarr_source import ZarrArray
from bigclust.engine.census import SkipLimit
from bigclust.engine.rows import Rows
from bigclust.errors import InputError, whole_number
from bigclust.ingest.options import Reading
from bigclust.options import takes
from bigclust.preprocessing.context import set_context_aside
from bigclust.preprocessing.scaling import decide_scaling
from bigclust.report import retrieval_text
from bigclust.retrieval.lookup import TextColumn, entries_at
from bigclust.retrieval.ranking import Hits, Rank
from bigclust.runs.inputs import open_with_scratch, require_workers_to_read
from bigclust.runs.job import supervised
from bigclust.runs.summaries.retrieval_summary import SearchSummary
from bigclust.text import listed

if TYPE_CHECKING:
    import pandas

MOST_RESULTS = 10_000
Example = int | str  # a row's number, a vector as text, or the path of a new image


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
    return searching.summary.shown_as(retrieval_text.of_search(searching.summary))


@takes(Searchable)
def _searchable(options: Searchable) -> Searchable:
    return options


class Search:
    """A search that keeps its feedback from round to round, and never shows a row twice.

    `data` and the options are those of `bigclust.run`. Each call to `next` reads the features once.
    """

    def __init__(self, data: Any, *, seed: int = 0, **options: Any) -> None:
        given = _searchable(data, seed=seed, **options)
        self._limit = SkipLimit(given.max_skipped)
        self._scratch = tempfile.TemporaryDirectory(prefix="bigclust-")
        with supervised("search"):
            dataset = open_with_scratch(data, given.part(Reading), seed, self._scratch.name)
            self._dataset = set_context_aside(dataset.with_groups(given.groups))
            self._scaled = decide_scaling(self._dataset, given, seed, whiten=False)
        how, self._factors = self._scaled.preparation, np.ones(self._dataset.source.n_columns)
        if (
            how.scaling and how.scaling.is_linear and how.metric == "euclidean"
        ):  # Offsets cancel, and `Rank` applies the factors.
            self._factors, how = how.scaling.factor, replace(how, scaling=None)
        self._preparation = how
        self._ids = self._text(dataset.ids[1]) if dataset.ids else None
        self._verdicts: dict[Example, bool] = {}
        self._values: dict[Example, np.ndarray] = {}  # of every example, and every row that was shown
        self._rows_named: dict[str, set[int]] = {}
        self.summary: SearchSummary | None = None
        """The last round, as `bigclust search --json` prints it."""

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
            return pandas.DataFrame(self._round(_names(like), _names(unlike), n))

    def _round(self, liked: list[str], unliked: list[str], n: int) -> dict[str, Any]:
        examples = self._identify([*liked, *unliked])
        new = {examples[name]: True for name in liked}
        if both := [name for name in unliked if examples[name] in new]:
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
        self._verdicts, self._values = (
            verdicts,
            values | dict(zip(hits.rows.tolist(), hits.values, strict=True)),
        )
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

    def _identify(self, names: Sequence[str]) -> dict[str, Example]:
        found = {name: sorted(self._rows_named.get(name, ())) for name in names}
        new, n_rows = [name for name in found if not found[name]], self._dataset.source.n_rows
        if self._ids is None:
            found |= {name: [int(name)] for name in new if name.isdecimal() and float(name) < n_rows}
        elif new:
            found |= self._ids.find(new)
        if twice := [name for name, rows in found.items() if len(rows) > 1]:
            raise InputError(
                f"More than one row has the id {listed(twice)}: see rows {found[twice[0]][0]} and "
                f"{found[twice[0]][1]}. Choose an --id column whose values are unique."
            )
        if unknown := [name for name, rows in found.items() if not rows and not self._is_new(name)]:
            if self._ids is None:
                raise InputError(
                    f"There is no row {listed(unknown)}. The data has no ids, so give row numbers from 0 to "
                    f"{n_rows - 1}, or name the column of ids with --id."
                )
            raise InputError(
                f"No row has the id {listed(unknown)}. Ids match as text, and the first is "
                f"{self._ids.take([0])[0]!r}. Check their leading zeros and letter case."
            )
        return {name: rows[0] if rows else name for name, rows in found.items()}

    def _is_new(self, name: str) -> bool:
        """Whether the example is a vector or an image from outside the data."""
        if (vector := _vector(name)) is None:
            return _is_image(name)
        if len(vector) != (width := self._dataset.source.n_columns):
            raise InputError(f"The vector has {len(vector):,} values, and the data has {width:,} features.")
        return True

    def _read(self, names: dict[Example, str]) -> dict[Example, np.ndarray]:
        source, values = self._dataset.source, {}
        rows = [example for example in names if isinstance(example, int)]
        stored: dict[Example, np.ndarray] = dict(zip(rows, entries_at(source, rows), strict=True))
        for example, name in names.items():
            if isinstance(example, int):
                block = self._preparation.apply(example, stored[example][None].copy(), {})
            else:
                if (vector := _vector(example)) is None:
                    vector = self._described(example)
                block = self._preparation.apply(0, vector[None], {})
            if not len(block):
                remedy = "is all zeros" if block.faults is None else "has missing values (see --missing mean)"
                raise InputError(f"The example {name!r} {remedy}, so it has no distances. Choose another.")
            values[example] = block.values[0]
        return values

    def _described(self, image: str) -> np.ndarray:
        from bigclust.ingest.images import describe_as

        if (store := self._dataset.store) is None:
            raise InputError(f"{image!r} is an image, but the features are not bigclust's image descriptors.")
        return describe_as(image, store.layout, self._dataset.source.names or ())

    def _describe(self, hits: Hits, with_unliked: bool) -> dict[str, Any]:
        rows, metric = hits.rows.tolist(), self._preparation.metric
        results = {
            "id": self._ids.take(rows) if self._ids else rows,
            "row": rows,
            "distance": distance_from_squared(hits.liked.astype(float), metric),
        }
        if with_unliked:
            results["distance_to_unlike"] = distance_from_squared(hits.unliked.astype(float), metric)
        if (truth := self._dataset.columns.get("truth")) is not None:
            text = self._text(truth)
            results["class"] = text.take(rows) if text else entries_at(truth, rows)
        return results

    def _text(self, column: Source) -> TextColumn | None:
        """The column, if it is one of the feature store's own."""
        store = self._dataset.store
        if not (store and isinstance(column, ZarrArray) and column.array.store == store.group.store):
            return None
        return TextColumn(column, f"{store.path}/{column.array.basename}")


def _is_image(name: str) -> bool:
    from bigclust.images.regions import parse_reference

    file, _ = parse_reference(name)
    return file.is_image and (Path(name.partition("#xywh")[0]).is_file() or Path(file.root).is_file())


def _vector(name: str) -> np.ndarray | None:
    try:
        return np.array(name.strip("[]").split(","), float) if "," in name else None
    except ValueError:
        return None


def _names(given: Any) -> list[str]:
    """One example or several, as text. A vector is its values with commas between them."""
    if is_path(given) and str(given).lower().endswith(".npy") and Path(given).is_file():
        try:
            return _names(np.load(given).astype(float))
        except (ValueError, EOFError):
            raise InputError(
                f"{given} is not a NumPy file of numbers. Save the vector with np.save."
            ) from None
    if isinstance(given, Iterable) and not isinstance(given, str):
        parts = list(given)
        if len(parts) > 1 and any(isinstance(part, float | np.floating) for part in parts):
            return [",".join(map(str, parts))]
        return [name for part in parts for name in _names(part)]
    if isinstance(given, bool) or not isinstance(given, str | os.PathLike | numbers.Integral):
        raise InputError(f"The example {given!r} is not an id, a row number, a vector or an image's path.")
    return [str(given)]
