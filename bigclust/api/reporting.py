"""What follows from a folder's labels: the classifier, the summary, the review lists and the report."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bigclust.causes.find import find_causes
from bigclust.causes.sample import ContextSample
from bigclust.classes.summary import Example, ReviewFile
from bigclust.classes.vote import UNKNOWN
from bigclust.data import files
from bigclust.errors import InputError
from bigclust.images.views import THUMBNAIL_SIDE, thumbnail
from bigclust.report import findings
from bigclust.runs.classification.review_lists import Purpose, ReviewList, ReviewLists, review_file
from bigclust.runs.classification.summary import classed_clusters, classification_of
from bigclust.runs.contents import array_files
from bigclust.runs.contents.format_1 import VOTES
from bigclust.runs.contents.pictures import resolved
from bigclust.runs.contents.profiles import reclassified, with_present_classes
from bigclust.runs.contents.sketch import (
    CLASSIFIER,
    CONTEXT,
    INHERITED,
    REFERENCE,
    SKETCH,
    THUMBNAILS,
    Thumbnails,
)
from bigclust.runs.finished_run import FinishedRun, identity_of
from bigclust.runs.folder.manifest import (
    FEATURES,
    LABELS,
    MODEL,
    ROWS,
    RUN_FORMAT_VERSION,
    SUMMARY,
    read_summary,
)
from bigclust.runs.folder.update import Folder
from bigclust.runs.labels.append import WAIT
from bigclust.runs.summaries.run_summary import FolderSummary, PredictedClass, PredictionSummary, RunSummary
from bigclust.text import and_more, counted
from bigclust.validity.indices import EXTERNAL

S = TypeVar("S", bound=FolderSummary)
REPORT = "report.html"
REVISED = (SUMMARY, REPORT, CLASSIFIER, INHERITED, THUMBNAILS)
OUTPUTS = (ROWS, MODEL, FEATURES, SKETCH, REFERENCE, CONTEXT, VOTES, *REVISED[1:])
_MOST_THUMBNAILS = 1200  # a report of about 10 MB
_LARGE_THUMBNAILS, _LARGE_SIDE = 250, 256  # A click in the report enlarges the same pixels.
# Only the chosen k's clusters are kept, so a sweep's indices cannot follow later labels.
_TRUTH_ALONE = "on the labels of --truth alone, without those that `bigclust label` added or corrected"


def refresh(folder_or_run: str | os.PathLike[str] | FinishedRun) -> FinishedRun:
    """Bring a folder's classifier, summary, review lists and report up to its latest acts, and open it.

    The folder is locked only to read and to write, so acts can be recorded meanwhile.
    """
    run = folder_or_run if isinstance(folder_or_run, FinishedRun) else FinishedRun.open(folder_or_run)
    run, location = run.with_acts(run.acts) if run.lagging else run, run.location
    folder = Folder(location)
    folder.reopen(REVISED)
    summary, contents = summary_and_files(folder, run, replace(run.summary, labelling=None))
    with folder.locked(WAIT):
        folder.reopen(REVISED)
        if identity_of(run.location) != run.identity:
            raise InputError(f"{folder.name} holds another run by now. Open it again.")
        if read_summary(location).get("n_acts", 0) <= len(run.acts):  # Else a later refresh was quicker.
            folder.revise(summary, contents)
    return FinishedRun.open(location)


def summary_and_files(folder: Folder, run: FinishedRun, draft: S) -> tuple[S, dict[str, bytes]]:
    """The summary under the run's labels, and the files that go with it."""
    lists, contents = ReviewLists(run), {}
    context = None
    if files.exists(location := f"{run.location}/{CONTEXT}"):
        context = ContextSample.from_bytes(array_files.read_file(location))
    summary = _with_causes(_classified(draft, lists), lists, context)
    if run.decider and run.classifier:
        contents[CLASSIFIER] = array_files.to_bytes(run.classifier)

    reviews = {}
    for stem, listed in _lists(lists, summary).items():
        name = _free_name(folder, stem)
        if len(listed.rows) or stem == "review" or folder.has(name):
            contents[name], reviews[stem] = (
                review_file(run, listed),
                ReviewFile(file=name, rows=len(listed.rows)),
            )
    summary = replace(
        summary, review=reviews.pop("review"), other_reviews=reviews, remarks=list(_remarks(run, summary))
    )
    summary = replace(summary, findings=[*findings.of_run(summary), *summary.remarks])

    pictures = _thumbnails(run, summary)
    if pictures.keys() - run.thumbnails.keys():
        contents[THUMBNAILS] = array_files.to_bytes(Thumbnails.of(pictures))
    return summary, contents | {REPORT: _report(summary, lists, context, pictures)}


def _classified(draft: S, lists: ReviewLists) -> S:
    run = lists.run
    # A prediction without labels of its own has those of its run, whose report has the baselines.
    with_baselines = isinstance(draft, RunSummary) or bool(run.acts)
    results = classification_of(lists, with_baselines) if run.decider else None
    summary = replace(
        draft,
        format_version=RUN_FORMAT_VERSION,
        n_acts=len(run.acts),
        serious=run.serious,
        classification=results,
        clusters=classed_clusters(run, lists.classified if results else None),
        profiles=with_present_classes(draft.profiles, lists),
    )
    if isinstance(summary, RunSummary):
        members = reclassified(run, [group.members for group in summary.far_groups])
        far = [replace(group, members=own) for group, own in zip(summary.far_groups, members, strict=True)]
        has_more = run.labels.of_rows or any(run.labels.names)
        indices = {
            name: replace(score, note=_TRUTH_ALONE) if has_more and name in EXTERNAL else score
            for name, score in summary.indices.items()
        }
        return replace(summary, far_groups=far, indices=indices)
    assert isinstance(summary, PredictionSummary)
    examples, first = (
        reclassified(run, [group.examples for group in summary.new_groups]),
        run.sketch.subclusters.first_new,
    )
    groups = [
        replace(group, examples=own, name=run.labels.names[first + group.new_group] or None)
        for group, own in zip(summary.new_groups, examples, strict=True)
    ]
    classes = None
    if results:
        counts = [*((line.class_, line.predicted) for line in results.classes), (UNKNOWN, results.unknown)]
        classes = [PredictedClass(class_=name, predicted=count) for name, count in counts if count]
    return replace(summary, new_groups=groups, classes=classes)


def _with_causes(summary: S, lists: ReviewLists, context: ContextSample | None) -> S:
    decider = lists.run.decider
    if context is None or not (decider or any(cause.class_ for cause in summary.causes)):
        return summary
    names = decider.classes if decider else []
    classes = lists.classified.classes_at(context.rows, context.subclusters, len(names)) if decider else None
    found = find_causes(context, classes, names, earlier=summary.causes)
    return replace(summary, causes=found.causes, timeline=found.timeline)


def _lists(lists: ReviewLists, summary: FolderSummary) -> dict[str, ReviewList]:
    """By the stems of their files' names."""
    purposes: dict[str, Purpose] = {"review": "teach", "serious": "serious", "new": "new", "audit": "audit"}
    suspects = [each.row for each in summary.classification.suspects] if summary.classification else []
    found = {stem: lists.of(purpose) for stem, purpose in purposes.items()}
    return found | {"suspects": ReviewList(np.array(suspects, np.int64), shows_labels=True)}


def _free_name(folder: Folder, stem: str) -> str:
    """A file that somebody has edited is never replaced."""
    names = itertools.chain([f"{stem}.csv"], (f"{stem}-{number}.csv" for number in itertools.count(2)))
    return next(name for name in names if not folder.has(name) or folder.is_untouched(name))


def _remarks(run: FinishedRun, summary: FolderSummary) -> Iterator[str]:
    classes, limit = run.classes, run.sketch.most_classes
    if len(classes) > limit:
        yield f"No row is classified: {len(classes):,} classes are more than the limit of {limit:,}."
    if len(classes) == 1:
        yield f"There is only one class, {classes[0]!r}, so there is no accuracy to measure."
    if absent := [repr(name) for name in run.serious if name not in classes]:
        yield f"No row is labelled {and_more(absent)} yet, so --serious cannot count it."
    if isinstance(summary, RunSummary) and any(
        score.note == _TRUTH_ALONE for score in summary.indices.values()
    ):
        yield f"The indices that use known classes are computed {_TRUTH_ALONE}."
    void = run.labels.elsewhere
    if names := sum(act.kind in ("cluster", "group", "part") for act in void):
        yield f"{LABELS} holds {counted(names, 'name')} of other clusters than these. Name these anew."
    if len(void) > names and not run.labels.given_by:
        can_match = run.id_name or all(run.has_rows_of(act) or not act.clustering for act in void)
        advice = " If they are the same rows, pass that file to `bigclust label`." if can_match else ""
        yield f"{LABELS} holds labels that were given for other data.{advice}"


def _thumbnails(run: FinishedRun, summary: FolderSummary) -> dict[str, bytes]:
    """Those that the folder has, and the examples': every list's first before any list's second."""
    lists: list[list[Example]] = [group.examples for group in getattr(summary, "new_groups", ())]
    for sort in ("typical", "serious", "borderline", "distant"):
        lists += [profile.examples.get(sort, []) for profile in summary.profiles]
    lists += [line.examples for line in summary.classification.classes] if summary.classification else []
    lists += [group.members for group in getattr(summary, "far_groups", ())]
    ranked = (example for rank in itertools.zip_longest(*lists) for example in rank if example)
    wanted = list(dict.fromkeys(example.file for example in ranked if example.file))[:_MOST_THUMBNAILS]
    made = {
        reference: thumbnail(path, _LARGE_SIDE if at < _LARGE_THUMBNAILS else THUMBNAIL_SIDE)
        for at, (reference, path) in enumerate(
            zip(wanted, resolved(np.array(wanted, object), run.location), strict=True)
        )
        if reference not in run.thumbnails
    }
    return run.thumbnails | {reference: jpeg for reference, jpeg in made.items() if jpeg}


def _report(
    summary: FolderSummary, lists: ReviewLists, context: ContextSample | None, pictures: dict[str, bytes]
) -> bytes:
    from bigclust.report.page import Shown, render

    run, in_sample = lists.run, lists.run.sketch.kept.stands_for > 0
    sample, classes = run.sketch.kept[in_sample], lists.of_kept.classes[in_sample] if run.decider else None
    shown = Shown(sample.coordinates, sample.clusters, classes, sample.ids, sample.novelty > 1)
    return render(summary, shown, context, run.model.arrays, pictures).encode()
