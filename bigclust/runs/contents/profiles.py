"""What each cluster and new group looks like: its traits and its examples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bigclust.classes.sampling import Picks
from bigclust.classes.summary import Example, FarGroup, NewGroup, Profile
from bigclust.classes.traits import far_groups, traits
from bigclust.runs.classification.examples import EXAMPLES, best_examples, examples_of
from bigclust.runs.classification.review_lists import ReviewLists
from bigclust.runs.contents.last_read import LastRead
from bigclust.runs.finished_run import FinishedRun

_GROUP_EXAMPLES = 8  # A new kind is judged by these alone.


def profiles_of(run: FinishedRun, gathered: LastRead, names: Sequence[str]) -> list[Profile]:
    kept, reference, model = run.sketch.kept, run.reference, run.model
    apart = traits(model.centres, reference.features, model.preparation, names)
    sorts: Mapping[str, Picks] = {sort: gathered.picked[sort] for sort in ("borderline", "distant")}
    examples = {sort: _by_cluster(examples_of(run, picks.rows)) for sort, picks in sorts.items()}
    # A row with a picture is preferred only among those that are nearer to the centre than most.
    is_typical = (kept.distances <= 0.9 * reference.spreads[kept.clusters]) | np.isin(
        kept.rows, gathered.picked["typical"].rows
    )
    count = np.bincount(gathered.picked["typical"].clusters).max(initial=1)
    typical = best_examples(run, np.where(is_typical, kept.distances, np.inf), kept.clusters, count)
    return [
        Profile(
            cluster=cluster,
            unfamiliar=int(gathered.unfamiliar[cluster]),
            traits=apart[cluster],
            examples={sort: own.get(cluster, []) for sort, own in {"typical": typical, **examples}.items()},
        )
        for cluster in np.flatnonzero(gathered.sizes).tolist()
    ]


def _by_cluster(examples: Sequence[Example]) -> dict[int, list[Example]]:
    found: dict[int, list[Example]] = {}
    for example in examples:
        found.setdefault(example.cluster, []).append(example)
    return found


def far_groups_of(run: FinishedRun, gathered: LastRead) -> list[FarGroup]:
    kept, embedding = run.sketch.kept, run.sketch.embedding
    sample, centres = kept[kept.stands_for > 0], embedding.apply(run.model.centres).astype(np.float32)
    usual = float(np.median(np.linalg.norm(sample.coordinates - centres[sample.clusters], axis=1)))
    return [
        FarGroup(
            size=len(picks),
            gap=gap * embedding.unit,
            cluster=int(np.bincount(picks.clusters).argmax()),
            members=examples_of(run, picks.rows),
        )
        for picks, gap in far_groups(gathered.picked["farthest"], sample, usual)
    ]


def new_groups_of(run: FinishedRun, names: Sequence[str]) -> list[NewGroup]:
    sketch, subclusters, kept = run.sketch, run.sketch.subclusters, run.sketch.kept
    centres = sketch.embedding.undo(subclusters.centres[subclusters.first_new :])
    offsets = subclusters.regions.novelty(kept.coordinates, kept.subclusters)
    examples = best_examples(run, offsets, subclusters.new_groups(kept.subclusters), _GROUP_EXAMPLES)
    apart = traits(centres, run.reference.features, run.model.preparation, names)
    return [
        NewGroup(new_group=group, size=size, examples=examples.get(group, []), traits=apart[group])
        for group, size in enumerate(sketch.sizes[subclusters.first_new :].tolist())
        if size
    ]


def reclassified(run: FinishedRun, lists: Sequence[Sequence[Example]]) -> list[list[Example]]:
    """The same examples, with their present classes."""
    fresh = iter(examples_of(run, np.array([each.row for own in lists for each in own], np.int64)))
    return [[next(fresh) for _ in own] for own in lists]


def with_present_classes(profiles: Sequence[Profile], lists: ReviewLists) -> list[Profile]:
    """Each also gets its likeliest serious rows as examples."""
    run, decided = lists.run, lists.of_kept
    sorts = [[sort for sort in profile.examples if sort != "serious"] for profile in profiles]
    fresh = iter(
        reclassified(
            run, [each.examples[sort] for each, own in zip(profiles, sorts, strict=True) for sort in own]
        )
    )
    serious: dict[int, list[Example]] = {}
    if run.decider.serious.any():
        is_serious = np.append(run.decider.serious, False)[decided.classes]
        keys = np.where(is_serious, -decided.seriousness, np.inf)
        serious = best_examples(run, keys, run.sketch.kept.clusters, EXAMPLES)
    return [
        replace(
            profile,
            examples={sort: next(fresh) for sort in own}
            | ({"serious": serious[profile.cluster]} if profile.cluster in serious else {}),
        )
        for profile, own in zip(profiles, sorts, strict=True)
    ]
