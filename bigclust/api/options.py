"""What each command takes. A class's docstring is the command's help."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from bigclust.classes.options import ClassOptions, LabelFiles
from bigclust.errors import InputError
from bigclust.ingest.options import NewRows, Reading
from bigclust.methods.options import MethodChoice
from bigclust.options import Argument, Location, Option, Options
from bigclust.preprocessing.options import MissingValues, Preprocessing
from bigclust.validity.options import Scoring

DATA = Argument("A table, matrix, feature store or images: a path, or a DataFrame or array.", "DATA")
RUN = Argument("The folder of a finished run or prediction.", "RUN")


def output(help: str) -> Option:
    return Option(help, "PATH", flags=("-o", "--out"))


@dataclass(frozen=True, kw_only=True, eq=False)
class Seeded(Options):
    seed: Annotated[int, Option("The seed of all random choices.", "N", least=0)] = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Writing(Options):
    overwrite: Annotated[
        bool, Option("Replace what bigclust wrote there before, unless someone has edited it.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.overwrite and vars(self)["out"] is None:
            raise InputError("--overwrite has nothing to replace without -o. Name an output, or omit it.")


@dataclass(frozen=True, eq=False)
class RunOptions(MethodChoice, Reading, ClassOptions, Preprocessing, Scoring, Writing, Seeded):
    """Find the kinds of defect in DATA, score them, label every row, and report.

    DATA is a table (CSV, Parquet, Excel, HDF5), a matrix (Zarr, .npy), a feature store, or a folder or zip
    of images. For example:

    \b
      bigclust run defects.csv -o out --id defect
      bigclust run features.zarr -k 2:20 -o out
    """

    X: Annotated[Any, DATA]
    out: Annotated[
        Location | None,
        output("The folder for the results. The same command again resumes an interrupted run."),
    ] = None
    k: Annotated[
        int | str | Iterable[int] | None,
        Option(
            "How many clusters: a value (8), a range (2:20) or a list (4,8,16).",
            "K",
            "as the data shows",
            flags=("-k",),
        ),
    ] = None
    _: KW_ONLY
    from_run: Annotated[
        Location | None,
        Option("Start from that run's clusters and scaling; keep its numbers.", "RUN", flags=("--from",)),
    ] = None
    row_isolation: Annotated[bool, Option("Also write each row's own Isolation to rows.zarr.")] = False
    dry_run: Annotated[
        bool, Option("Only print the columns' roles and the reads, memory and disk that the run needs.")
    ] = False


@dataclass(frozen=True, eq=False)
class CutOptions(Writing):
    """Give a run more or fewer clusters, without fitting again.

    This is another level of its tree or, after a sweep, another of its values of k.
    """

    run: Annotated[Location, RUN]
    k: Annotated[int, Option("How many clusters: one of the run's levels.", "K", least=1, flags=("-k",))]
    out: Annotated[Location, output("The folder for the results.")]


@dataclass(frozen=True, eq=False)
class DemoOptions(Writing, Seeded):
    """Try the main job on a generated defect table."""

    out: Annotated[Location, output("The folder for the results.")] = "demo-run"
    rows: Annotated[int, Option("How many defects.", "N", least=100)] = 200_000


@dataclass(frozen=True, eq=False)
class PredictOptions(NewRows, MissingValues, Writing):
    """Assign new rows to a run's clusters and classes.

    Columns are matched by name and scaled as in the run, whose id column and --missing also hold.
    """

    run: Annotated[Location, RUN]
    X: Annotated[Any, DATA]
    out: Annotated[Location, output("The folder for the new rows' results.")]


@dataclass(frozen=True, eq=False)
class LabelOptions(LabelFiles):
    """Add an expert's labels to a run.

    FILES are tables of ids and labels, such as a filled-in review.csv; tables of cluster (or new_group)
    and label, which name whole groups; or related runs, whose labels are taken over.
    """

    run: Annotated[Location, RUN]
    files: Annotated[Sequence[Any], Argument("Tables of labels: paths or DataFrames.", "FILES...", True)] = ()


@dataclass(frozen=True, eq=False)
class ScoreOptions(Reading, Preprocessing, Scoring, Seeded):
    """Say how good a labelling of DATA is."""

    data: Annotated[Any, DATA]
    labels: Annotated[
        Any,
        Option(
            "A column, an array, a table of ids and labels, or a run's folder. For images, 'folder'.",
            "COLUMN|PATH",
        ),
    ]


@dataclass(frozen=True, eq=False)
class IngestOptions(Reading, Writing, Seeded):
    """Read tables, arrays or images into a feature store.

    The other commands read a store where it lies, and inherit its columns' roles.
    """

    sources: Annotated[
        Any, Argument("A path, glob, DataFrame or array, or a list of them.", "SOURCES...", True)
    ]
    out: Annotated[Location, output("The feature store to write.")]
    _: KW_ONLY
    append: Annotated[bool, Option("Add the rows to the store.")] = False


@dataclass(frozen=True, eq=False)
class Searchable(Reading, Preprocessing, Seeded):
    """The data of a search, which its rounds share."""

    data: Annotated[Any, DATA]


@dataclass(frozen=True, eq=False)
class SearchOptions(Searchable):
    """Show the rows of DATA that are most like some examples."""

    like: Annotated[
        Any,
        Option("Ids, row numbers, new images, or vectors: 1.5,20,3 or a .npy file.", "ID...", repeated=True),
    ]
    unlike: Annotated[Any, Option("Examples of what you do not want.", "ID...", repeated=True)] = ()
    n: Annotated[int, Option("How many rows to show.", "N", least=1, flags=("-n",))] = 20


@dataclass(frozen=True, eq=False)
class _OfData(Options):
    """As the last base, it puts `data` before the fields of the others."""

    data: Annotated[Any, DATA]


@dataclass(frozen=True, eq=False)
class CompareOptions(Reading, Preprocessing, Writing, Seeded, _OfData):
    """Say which feature groups of DATA classify and retrieve its known classes best."""

    truth: Any = None  # second in Python's call
    _: KW_ONLY
    out: Annotated[Location | None, output("A folder for the plots and the summary.")] = None
    queries: Annotated[
        int | None,
        Option("Queries for accuracy and precision.", "N", "all up to 5000 rows, else 2000", least=1),
    ] = None
    trials: Annotated[int, Option("Searches to simulate.", "N", least=1)] = 300
