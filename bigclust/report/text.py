"""Results as text for a terminal. Each begins with what was found, and fits one screen."""

import re
import shlex
from collections.abc import Sequence

from bigclust.data.feature_store import Layout
from bigclust.data.locations import public_name
from bigclust.preprocessing.scaling import GroupScaling
from bigclust.report import screen, tables
from bigclust.report.findings import findings_of, next_step
from bigclust.report.kinds import Kind, classes_of, kinds_of
from bigclust.report.screen import table
from bigclust.report.tables import ResultTable
from bigclust.runs.summaries.retrieval_summary import ComparisonSummary, SearchSummary
from bigclust.runs.summaries.run_summary import FolderSummary, RunSummary
from bigclust.runs.summaries.summary import ScoreSummary, StoreSummary
from bigclust.text import and_more, counted, printable
from bigclust.validity.indices import INDICES

_MOST_KS, _TRAITS = 5, 3
_FIRST_INDICES = ("davies_bouldin", "dunn", "c_index", "isolation")
_LEGEND = {"estimate": "± marks an estimate and its 95% interval.", "bounds": "A range is certain bounds."}
# Notes that nearly every table gets. The report and --json have them; the terminal lists the features.
_ROUTINE = re.compile(
    r"Features \(|Kept, but not a feature \((text|dates or times|a row counter|identifiers|context in)"
    r"|.* is taken as the --\w+\.$|These columns (are skewed|have heavy tails)|The strongest patterns in"
    r"|Not clustered, as [^:]*: ([^()]*\(by its name\))+\. "
)


def of_run(summary: RunSummary, out: object) -> str:
    size = f"{size_of(summary.rows, summary.n_features, summary.groups)}."
    return _of_folder(summary, out, _columns(size, summary.layout), _choice(summary))


def of_prediction(summary: FolderSummary, out: object) -> str:
    return _of_folder(summary, out, (), ())


def _of_folder(summary: FolderSummary, out: object, columns: Sequence[str], ending: Sequence[str]) -> str:
    kinds, whole_notes = kinds_of(summary), unusual(summary.notes)
    notes = [*whole_notes]
    by_interest = sorted(kinds, key=lambda kind: (not kind.is_serious, not kind.is_eventful))
    named = {kind.name for kind in kinds}
    has_all_classes = all(kind.name in named for kind in classes_of(summary) if kind.size)
    found = _findings(summary, ["causes", "classes"] if has_all_classes else ["causes"])

    def lines_with(listed: int) -> list[str]:
        chosen = {kind.cluster for kind in by_interest[:listed]}
        shown = [kind for kind in kinds if kind.cluster in chosen]
        clusters = _with_words(tables.of_kinds(shown), shown)
        rest = _rest(len(kinds) - listed, "cluster", "clusters")
        step = _next(summary, out, has_more=notes != whole_notes)
        return [*found, "", *clusters, *rest, "", *step, *columns, *notes, *ending]

    # A line for every cluster is worth more than the names of the columns.
    for kept in range(len(columns), 0, -1):
        if screen.height("\n".join(lines_with(len(kinds)))) - len(columns) + kept <= screen.LINES:
            columns = columns[:kept]
            break
    # The report has the notes in full, so the longest are cut to a line if nothing else makes room.
    for at in sorted(range(len(notes)), key=lambda at: -len(notes[at])):
        if screen.height(screen.fitted(lines_with, len(kinds))) <= screen.LINES:
            break
        notes[at] = screen.cut(notes[at], screen.room())
    return screen.fitted(lines_with, len(kinds))


def of_labelling(summary: FolderSummary, out: object) -> str:
    done, kinds = summary.labelling, classes_of(summary)
    added = f"Added {counted(done.added, 'label')}, and wrote" if done and done.added else "Wrote"
    found = _findings(summary, ["kinds", "classes", "causes"] if kinds else ["causes"])
    opening = [f"{added} report.html again.", *map(printable, done.notes if done else ()), *found]
    if not kinds:
        return "\n".join([*opening, *_next(summary, out)])
    head, lines, left = tables.of_classes(summary)

    def lines_with(listed: int) -> list[str]:
        classes = _with_words(ResultTable(head, lines[:listed], left), kinds[:listed])
        rest = _rest(len(kinds) - listed, "class", "classes")
        return [*opening, "", *classes, *rest, "", *_next(summary, out)]

    return screen.fitted(lines_with, len(kinds))


def of_scores(summary: ScoreSummary) -> str:
    size = size_of(summary.rows, summary.n_features, summary.groups)
    opening = [
        f"Scored {counted(summary.k, 'cluster')} of {size}.",
        table(*tables.of_indices(summary.indices)),
    ]
    notes = [f"{name}: {score.note}" for name, score in summary.indices.items() if score.note]
    # Where not all fit, those that are set apart least tell most.
    weakest = sorted(summary.clusters, key=lambda line: (line.silhouette or 0, line.isolation or 0))

    def lines_with(listed: int) -> list[str]:
        rest = _rest(len(weakest) - listed, "cluster", "clusters")
        clusters = table(*tables.of_clusters(weakest[:listed] if rest else summary.clusters))
        return [*opening, "", clusters, *rest, *_with_features([*notes, *summary.notes])]

    return screen.fitted(lines_with, len(weakest))


def of_search(summary: SearchSummary) -> str:
    size, hits = size_of(summary.rows, summary.n_features, summary.groups), tables.of_hits(summary)
    if not hits.lines:
        return "\n".join([f"No row is left of {size}.", *_with_features(summary.notes)])
    opening = f"The nearest {len(hits.lines):,} of {size}."
    return "\n".join([opening, *_with_features(summary.notes), table(*hits)])


def of_comparison(summary: ComparisonSummary) -> str:
    verdict, legend = comparison_in_words(summary)
    head, lines, _ = tables.of_retrieved_classes(summary)
    plots = f"Plots: {', '.join(summary.plots)}." if summary.plots else "Pass -o FOLDER for the plots."
    opening = [printable(verdict), table(*tables.of_feature_sets(summary)), "", "With all the groups:"]
    ending = [f"{legend} {plots}", *_with_features(summary.notes)]

    def lines_with(listed: int) -> list[str]:
        return [
            *opening,
            table(head, lines[:listed]),
            *_rest(len(lines) - listed, "class", "classes"),
            *ending,
        ]

    return screen.fitted(lines_with, len(lines))


def comparison_in_words(summary: ComparisonSummary) -> tuple[str, str]:
    """The verdict, and the legend of the tables."""
    smallest, results = ", ".join(summary.smallest_sufficient), summary.results
    return (
        f"The smallest set (*) that is not significantly less accurate than all: {smallest}.",
        f"Accuracy is that of the nearest other row, and precision that of the first {results}. "
        f"Recall is after {tables.ROUND_SHOWN} rounds of {results}. ± is a 95% interval.",
    )


def of_store(summary: StoreSummary) -> str:
    size = size_of(summary.rows, summary.n_features)
    return "\n".join(map(printable, [f"Wrote {size} to {summary.store}.", *summary.notes]))


def size_of(rows: int, n_features: int, groups: Sequence[GroupScaling] = ()) -> str:
    size = f"{counted(rows, 'row')} by {counted(n_features, 'feature')}"
    if len(groups) == 1:
        return f"{size}, scale {groups[0].scale}"
    each = [f"{g.name} ({g.columns:,}, scale {g.scale}, {g.share:.0%} of the variance)" for g in groups]
    return printable(f"{size}: {and_more(each)}") if each else size


def unusual(notes: Sequence[str]) -> list[str]:
    return [printable(note) for note in notes if not _ROUTINE.match(note)]


def _with_features(notes: Sequence[str]) -> list[str]:
    """For a command that has no report, in which to look up what was measured."""
    features = [screen.cut(printable(note), screen.room()) for note in notes if note.startswith("Features (")]
    return [*features, *unusual(notes)]


def _columns(size: str, layout: Layout | None) -> list[str]:
    """Which columns were clustered and which were not, since the defaults decide that."""
    if not layout or layout.is_of_images:
        return [size]
    lines = [_as_many_as_fit("Features: ", layout.columns)]
    if layout.kept:
        lines.append(_as_many_as_fit("Other columns: ", layout.kept))
    return [size, *lines]


def _as_many_as_fit(opening: str, names: Sequence[str]) -> str:
    for most in range(min(len(names), screen.room()), 0, -1):
        line = printable(f"{opening}{and_more(names, most)}.")
        if screen.width(line) <= screen.room():
            break
    return screen.cut(line, screen.room())


def _findings(summary: FolderSummary, but: Sequence[str]) -> list[str]:
    """`but` names the sections that a table tells."""
    found = [each.text for each in findings_of(summary) if each.section not in ("", *but)]
    return [printable(line) for line in (*found, *summary.remarks)]


def _next(summary: FolderSummary, out: object, has_more: bool = False) -> list[str]:
    folder, report = public_name(str(out)), "Report, with the notes in full" if has_more else "Report"
    step = [*next_step(summary, shlex.quote(folder)), f"{report}: {folder.rstrip('/')}/report.html"]
    return [printable(" ".join(step))]


def _rest(count: int, noun: str, plural: str) -> list[str]:
    return [f"and {counted(count, f'more {noun}', f'more {plural}')}; --json lists all."] if count else []


def _with_words(figures: ResultTable, kinds: Sequence[Kind]) -> list[str]:
    """The table, and in the room beside it what sets each kind apart and its leading cause."""
    lines = table(*figures).split("\n")
    indent = max(map(screen.width, lines)) + 2
    cells = screen.room() - indent
    titles = {"stands out by": any(k.traits for k in kinds), "leading cause": any(k.causes for k in kinds)}
    if any(titles.values()):
        words = ["; ".join(title for title in titles if titles[title]), *(_words(k, cells) for k in kinds)]
    else:
        typical = [", ".join(str(each.id) for each in k.examples.get("typical", [])[:2]) for k in kinds]
        words = ["such as" if any(typical) else "", *typical]
    words += [""] * (len(lines) - len(words))
    return [
        (line + " " * (indent - screen.width(line)) + screen.cut(printable(text), cells)).rstrip()
        for line, text in zip(lines, words, strict=True)
    ]


def _words(kind: Kind, cells: int) -> str:
    """The leading cause, after as many traits as fit."""
    leads = [cause.lead for cause in kind.causes[:1]]
    for count in range(_TRAITS, -1 if leads else 0, -1):
        traits = ", ".join(trait.words for trait in kind.traits[:count])
        words = "; ".join(filter(None, [traits, *leads]))
        if screen.width(words) <= cells:
            break
    return words


def _choice(summary: RunSummary) -> list[str]:
    """Four indices. A sweep has them for its best values of k."""
    names = sorted(summary.indices, key=lambda name: name not in _FIRST_INDICES)[: len(_FIRST_INDICES)]
    names = [name for name in summary.indices if name in names]
    if len(summary.sweep) == 1 or summary.separation:
        scores = [
            f"{INDICES[name].title if name in INDICES else name} {summary.indices[name]}" for name in names
        ]
        return [", ".join(scores) + "."] if scores else []
    best = (summary.k, *summary.runners_up)
    shown = [line for line in summary.sweep if len(summary.sweep) <= _MOST_KS or line.k in best]
    sorts = {line.indices[name].kind for line in shown for name in names}
    verdict = [f"* k = {summary.k}: {summary.rule}.", *(_LEGEND[sort] for sort in _LEGEND if sort in sorts)]
    if len(shown) < len(summary.sweep):
        verdict.append(f"The report has all {len(summary.sweep)} values of k.")
    return [" ".join(verdict), table(*tables.of_sweep(shown, summary.k, names))]
