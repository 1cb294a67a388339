"""Results in a notebook: as HTML made of the report's pieces, and as DataFrames."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress

import pandas

from bigclust.data.locations import public_name
from bigclust.errors import InputError
from bigclust.images.views import data_url
from bigclust.records import Result
from bigclust.report import plots, tables, text
from bigclust.report.comparison_plots import draw
from bigclust.report.findings import findings_of
from bigclust.report.kinds import kinds_of
from bigclust.report.markup import environment
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.summaries.retrieval_summary import ComparisonSummary, SearchSummary
from bigclust.runs.summaries.run_summary import FolderSummary, RunSummary
from bigclust.runs.summaries.summary import ScoreSummary
from bigclust.selection.summary import SweepSummary
from bigclust.selection.sweep import Sweep
from bigclust.text import listed
from bigclust.validity.indices import INDICES
from bigclust.validity.score import ClusterLine, Score, Scores

_MOST_LINES = 60  # of a table, as pandas shows
_MOST_BARS = 200


def html_of(result: Result | Scores | Sweep) -> str:
    """What a notebook shows. It has no script, and users' text stays text."""
    return environment().get_template("notebook.html").render(most=_MOST_LINES, **_parts(result))


def _parts(result: Result | Scores | Sweep) -> Mapping[str, object]:
    match result:
        case FolderSummary():
            return _of_folder(result)
        case Sweep():
            summary = result.summary()
            return {"found": [f"Best k: {summary.k}, {summary.rule}.", *summary.notes], **_of_sweep(summary)}
        case ScoreSummary():
            return {"notes": result.notes, **_of_scores(result.indices, result.clusters)}
        case Scores():
            return _of_scores(result.indices, result.cluster_lines())
        case SearchSummary():
            distances = [hit["distance"] for hit in result.results]
            figures = {"Distance by rank": plots.by_rank(distances)} if len(distances) > 1 else {}
            return {"tables": [tables.of_hits(result)], "figures": figures, "notes": result.notes}
        case ComparisonSummary():
            verdict, legend = text.comparison_in_words(result)
            sheets = draw(result.groups, result.combinations)
            return {
                "found": [verdict],
                "tables": [tables.of_feature_sets(result), tables.of_retrieved_classes(result)],
                "legend": legend,
                "sheets": {name: _svg_url(content) for name, content in sheets.items()},
                "notes": result.notes,
            }
    return {"plain": repr(result)}


def _of_folder(summary: FolderSummary) -> Mapping[str, object]:
    kinds, thumbnails = kinds_of(summary), {}
    if summary.folder:
        with suppress(InputError):  # The folder may be gone by now.
            thumbnails = FinishedRun.open(summary.folder).thumbnails
    shown = kinds[:_MOST_LINES]
    found = [each.text for each in findings_of(summary) if each.section not in ("", "causes")]
    is_sweep = isinstance(summary, RunSummary) and len(summary.sweep) > 1 and not summary.separation
    return {
        "found": [*found, *summary.remarks],
        "kinds": kinds,
        "kinds_table": tables.of_kinds(shown),
        "pictures": [
            [data_url(thumbnails[each.file]) for each in kind.face(thumbnails) if each.file in thumbnails]
            for kind in shown
        ],
        "bars": plots.bars,
        "folder": summary.folder and public_name(summary.folder),
        "notes": summary.notes,
        **(_of_sweep(summary) if is_sweep else {}),  # type: ignore[arg-type]
    }


def _of_sweep(summary: SweepSummary) -> Mapping[str, object]:
    ks, names = [line.k for line in summary.sweep], list(summary.indices)
    figures = {
        _title(name): plots.by_k(ks, [line.indices[name] for line in summary.sweep], summary.k)
        for name in names
        if len(ks) > 1
    }
    return {"tables": [tables.of_sweep(summary.sweep, summary.k, names)], "figures": figures}


def _of_scores(indices: Mapping[str, Score], clusters: Sequence[ClusterLine]) -> Mapping[str, object]:
    lines = [[_title(name), score, score.kind, score.note] for name, score in indices.items()]
    columns = {
        f"{name.capitalize()} of each cluster": [getattr(line, name) for line in clusters[:_MOST_BARS]]
        for name in ("size", "silhouette", "isolation")
    }
    figures = {title: plots.by_cluster(values) for title, values in columns.items() if None not in values}
    by_index = tables.ResultTable(["index", "value", "kind", ""], lines, ["index", "kind", ""])
    return {"tables": [by_index, tables.of_clusters(clusters)], "figures": figures}


def _title(name: str) -> str:
    return INDICES[name].title if name in INDICES else name


def _svg_url(content: bytes) -> str:
    """As a picture, its style cannot reach the rest of the notebook."""
    return f"data:image/svg+xml;base64,{base64.b64encode(content).decode()}"


def frame_of(result: Result, key: str | None) -> pandas.DataFrame:
    """See `Result.to_frame`."""
    parts = {name: part for name, part in result.items() if _is_table(part)}
    match result, key:
        case FolderSummary(), None:
            return _frame_of_kinds(result)
        case SearchSummary(), None:
            return _frame(result["results"])
        case ScoreSummary(), None:
            return _frame(result["indices"])
        case ComparisonSummary(), None:
            return _frame(result["groups"] | result["combinations"])
    if key not in parts:
        raise InputError(f"This result has no table {key!r}. It has: {listed(parts) or 'none'}.")
    return _frame(parts[key])


def _is_table(part: object) -> bool:
    lines = list(part.values()) if isinstance(part, dict) else part
    return isinstance(lines, list) and all(isinstance(line, dict) for line in lines)


def _frame(lines: list[object] | dict[str, object]) -> pandas.DataFrame:
    if isinstance(lines, dict):
        return pandas.DataFrame(list(lines.values()), index=list(lines))
    return pandas.json_normalize(lines)


def _frame_of_kinds(summary: FolderSummary) -> pandas.DataFrame:
    lines = [
        {
            "cluster": kind.cluster,
            "size": kind.size,
            "class": kind.name,
            "seriousness": kind.seriousness,
            "traits": ", ".join(trait.words for trait in kind.traits[:3]),
            "cause": kind.causes[0].lead if kind.causes else None,
        }
        for kind in kinds_of(summary)
    ]
    return pandas.DataFrame(lines).set_index("cluster")
