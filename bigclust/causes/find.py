"""From the sample of the context to a ranked list of leads, for the clusters and for the classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bigclust.causes.axes import Position, ScanAxis, axes_of
from bigclust.causes.batches import counts_by_batch, outlying_batches, scatter_of_others, strata_of_batches
from bigclust.causes.context import FEW_VALUES, Context
from bigclust.causes.effects import LEAST_EFFECT, Contrast, Groups, stands_out
from bigclust.causes.repeats import Track
from bigclust.causes.sample import MOST_COLUMNS, MOST_VALUES, ContextSample
from bigclust.causes.scan import Candidate, batches_pattern, scan_ranges, scan_values, scan_zones
from bigclust.causes.summary import Cause, Causes, Pattern
from bigclust.causes.timeline import timeline_of
from bigclust.data.axes import serial_blas
from bigclust.text import listed, percent

# The chance of any lead in a context that means nothing: for the clusters, and again for the classes.
FALSE_ALARMS = 0.01
_MOST_SCANNED_VALUES = 100  # Tools or recipes. More values are only looked at one by one, as batches.
_MOST_LEADS = 6  # of one kind
# A range of time over this many effective batches, of this many in all, is not due to a few of them.
_BURST_BATCHES, _MANY_BATCHES = 6, 100
# With these, it may still pass as it would without the column of batches, which must not hide a lead.
_SHORT_BURST_BATCHES, _SOME_BATCHES = 3, 30
_SAME = 0.8  # Two sets of rows that share this much are one.


def find_causes(
    sample: ContextSample,
    classes: np.ndarray | None = None,
    class_names: Sequence[str] = (),
    earlier: Sequence[Cause] | None = None,
) -> Causes:
    """What goes with each cluster and class, strongest first.

    Parameters
    ----------
    sample : ContextSample
        From `SampleContext`, on the read that wrote the rows.
    classes : array of int, optional
        For each row of the sample, a position in `class_names`, or -1 if its class is unknown.
    class_names : sequence of str
    earlier : sequence of Cause, optional
        Leads found on the same sample. Those of the clusters are kept, as labels do not change them.
    """
    notes = []
    if sample.left_out:
        notes.append(
            f"No causes were sought in {listed(sample.left_out)}: the limits are {MOST_COLUMNS} columns, "
            f"and {MOST_VALUES:,} values in a column of text."
        )
    if not len(sample.rows):
        return Causes(notes=notes)
    context = Context.of(sample)
    search = _Search(context, sample.clusters, sample.position[:1])
    by_cluster, by_class = Groups(sample.clusters, len(sample.sizes), context.weights), None
    if earlier is None:
        causes = [
            lead.as_cause(f"Cluster {group}", cluster=group)
            for group, lead in search.leads(by_cluster, by_cluster.count)
        ]
    else:
        causes = [cause for cause in earlier if cause.cluster is not None]
    if classes is not None:
        count = len(class_names)
        by_class = Groups(np.where(classes < 0, count, classes), count + 1, context.weights)
        twins, known = _twins(by_class, by_cluster), {(c.cluster, c.column, c.shape) for c in causes}
        for group, lead in search.leads(by_class, count):
            cause = lead.as_cause(f"Class {class_names[group]}", class_=class_names[group])
            is_known = (twins[group], cause.column, cause.shape) in known
            causes.append(replace(cause, same_as_cluster=twins[group]) if is_known else cause)
    causes.sort(key=lambda cause: (cause.same_as_cluster is not None, -cause.effect))
    timeline = timeline_of(sample, context, by_cluster, by_class, class_names)
    return Causes(causes=causes, timeline=timeline, notes=notes)


def find_causes_of_new_groups(sample: ContextSample, new_groups: np.ndarray) -> list[Cause]:
    """What goes with a prediction's new groups. `new_groups` has each sampled row's, or -1."""
    if not (count := new_groups.max(initial=-1) + 1):
        return []
    context = Context.of(sample)
    # The other rows stay in their clusters, so that the median kind can be told.
    codes = np.where(new_groups < 0, count + sample.clusters, new_groups)
    groups = Groups(codes, count + len(sample.sizes), context.weights)
    leads = _Search(context, sample.clusters, sample.position[:1]).leads(groups, count)
    causes = [lead.as_cause(f"New group {group}", new_group=group) for group, lead in leads]
    return sorted(causes, key=lambda cause: -cause.effect)


def _twins(classes: Groups, clusters: Groups) -> list[int]:
    """For each class, the cluster that has nearly the same rows, or -1."""
    shared = classes.table(clusters.codes, clusters.count)
    overlap = shared / np.maximum(np.maximum.outer(classes.sizes, clusters.sizes), 1)
    return np.where(overlap.max(axis=1) >= _SAME, overlap.argmax(axis=1), -1).tolist()


@dataclass(eq=False)
class _Lead:
    pattern: Pattern
    columns: tuple[str, ...]
    contrast: Contrast
    also: list[Pattern] = field(default_factory=list)

    @cached_property
    def rows(self) -> np.ndarray:
        """The kind's rows in the pattern."""
        return self.contrast.own & self.contrast.inside

    @cached_property
    def is_the_kind(self) -> bool:
        """Whether it only renames the kind, as another system's class is. That explains nothing."""
        inside, own = (self.contrast.weights[rows].sum() for rows in (self.contrast.inside, self.rows))
        return bool(min(self.contrast.share, own / inside) >= _SAME)

    def share_in(self, other: "_Lead") -> float:
        return np.count_nonzero(self.rows & other.rows) / np.count_nonzero(self.rows)

    def is_explained(self, leads: Sequence["_Lead"], is_worth_naming: bool = True) -> bool:
        """Whether it adds nothing to these leads. It is then named under the one that it is most like."""
        rivals = [each for each in leads if not each.is_the_kind]
        if not rivals or self.contrast.adds_to([each.contrast for each in rivals]):
            return False
        nearest = max(rivals, key=lambda each: np.corrcoef(each.contrast.inside, self.contrast.inside)[0, 1])
        is_named = any(pattern.column == self.pattern.column for pattern in nearest.also)
        if is_worth_naming and not is_named and self.share_in(nearest) >= 0.5:
            nearest.also.append(self.pattern)
        return True

    def as_cause(
        self,
        subject: str,
        cluster: int | None = None,
        class_: str | None = None,
        new_group: int | None = None,
    ) -> Cause:
        figures = self.contrast
        also = "".join(f" (and so {pattern.lead})" for pattern in self.also[:1])
        shares = f"{percent(figures.share)} of its defects, against {percent(figures.others)} of the others"
        return Cause(
            **vars(self.pattern),
            cluster=cluster,
            class_=class_,
            new_group=new_group,
            text=f"{subject} {self.pattern.lead}{also}: {shares}.",
            effect=figures.effect,
            interval=figures.interval(),
            share=figures.share,
            others=figures.others,
            also=self.also,
        )


class _Search:
    def __init__(self, context: Context, clusters: np.ndarray, along: Sequence[str]) -> None:
        self.context, self.clusters = context, clusters
        self.axes: list[ScanAxis] = [axis for axis in axes_of(context) if axis.n_bins > 1]
        self.batches = [
            each for each in context.categories if each.are_batches or len(each.names) > FEW_VALUES
        ]
        # Marks repeat along a strip, and on a part in either direction.
        places = [name for name in context.positions if name not in context.quantities]
        tracked = [name for name in places if not along or name in along or context.is_part]
        self.tracks = [Track(name, context.positions[name], context.batches) for name in tracked]
        self.families = len(self.axes) + len(context.categories) + len(self.batches) + len(self.tracks) + 1

    def leads(self, groups: Groups, count: int) -> Iterator[tuple[int, _Lead]]:
        """Of the first `count` groups. The others only serve for comparison."""
        present = np.flatnonzero(groups.sizes).tolist()
        if len(present) < 2:
            return
        log_alpha = float(np.log(FALSE_ALARMS / (len(present) * self.families)))  # Bonferroni's share
        candidates: dict[int, list[Candidate]] = {group: [] for group in present}
        with serial_blas():
            # A chance is about a tenth of exp(-evidence), so less evidence than this cannot pass the test.
            for candidate in self._candidates(groups, needed=-log_alpha - 3):
                candidates[candidate.group].append(candidate)
            for group in (group for group in present if group < count):
                leads = self._tested(groups, candidates[group], log_alpha)
                leads = self._with_batches(groups, group, leads, log_alpha)
                for lead in (*leads, *self._repeats(groups, group, log_alpha)):
                    yield group, lead

    def _candidates(self, groups: Groups, needed: float) -> Iterator[Candidate]:
        for each in self.context.categories:
            if len(each.names) <= _MOST_SCANNED_VALUES and each is not self.context.batches:
                yield from scan_values(groups, each, needed)
        for axis in self.axes:
            yield from scan_ranges(groups, axis, needed, self.context.batches is not None)
        sides = {a.columns[0]: a for a in self.axes if isinstance(a, Position) and a.shares is None}
        if self.context.plane and set(self.context.plane) <= set(sides):
            yield from scan_zones(groups, sides[self.context.plane[0]], sides[self.context.plane[1]], needed)

    def _tested(self, groups: Groups, candidates: list[Candidate], log_alpha: float) -> list[_Lead]:
        """Stepwise selection: the best first, and each further one only if it adds to those before it."""
        leads: list[_Lead] = []
        for candidate in sorted(candidates, key=lambda each: each.choices - each.merit):
            units = self.context.units(but=candidate.columns[0])
            contrast = Contrast(groups, candidate.group, candidate.inside(), units)
            rows = contrast.own & contrast.inside
            told = [lead.rows for lead in leads if set(lead.columns) & set(candidate.columns)]
            is_told = told and np.any(told, axis=0)[rows].mean() > 0.5
            # A kind may be new and also come at night, so a column of time can tell of the same rows twice.
            if is_told and candidate.columns[0] not in self.context.times:
                continue
            if self._log_p(candidate, contrast) + candidate.choices > log_alpha:
                continue
            if not self.context.batches and not all(map(contrast.is_beyond_unnamed_batches, units)):
                continue
            lead = _Lead(candidate.describe(rows, contrast.share), candidate.columns, contrast)
            if not lead.is_explained(leads, is_worth_naming=not is_told):
                leads.append(lead)
            if len(leads) == _MOST_LEADS:
                break
        for lead in leads[:-1]:  # A later one may say all that an earlier one did, and more.
            if lead.is_explained([each for each in leads if each is not lead]):
                leads.remove(lead)
        return leads

    def _log_p(self, candidate: Candidate, contrast: Contrast) -> float:
        """By the least favourable of the ways in which rows may come together."""
        batches, blocks = self.context.batches, self.context.time_blocks
        if candidate.log_p is None:
            in_time = [] if batches else [contrast.log_p_in_time(each, is_range=False) for each in blocks]
            return max([contrast.log_p(), *in_time])
        in_time = [contrast.log_p_in_time(each, is_range=True) for each in blocks]
        if not batches:
            return max(candidate.log_p, contrast.log_p(), *in_time)
        # The design effect caps the evidence at about half a unit a batch, too little for one bad day.
        spread = np.bincount(batches.codes, contrast.weights * contrast.own * contrast.inside)
        effective, count = spread.sum() ** 2 / np.square(spread).sum(), len(batches.names)
        if (effective >= _BURST_BATCHES and count >= _MANY_BATCHES) or (
            effective >= _SHORT_BURST_BATCHES
            and count >= _SOME_BATCHES
            and all(map(contrast.is_beyond_unnamed_batches, blocks))
        ):
            return max(candidate.log_p, min(contrast.log_p(), max(in_time)))
        return max(candidate.log_p, contrast.log_p())

    def _with_batches(self, groups: Groups, group: int, leads: list[_Lead], log_alpha: float) -> list[_Lead]:
        """A set of batches that the other leads do not explain. It takes over those that it explains."""
        for batches in sorted(self.batches, key=lambda each: len(each.names)):
            strata = strata_of_batches(batches, [lead.contrast.inside for lead in leads])
            own, others = counts_by_batch(batches, groups, group, self.clusters)
            prior = scatter_of_others(batches, groups, group, self.clusters)
            members = outlying_batches(own, others, strata, prior, log_alpha)
            if not len(members):
                continue
            inside = np.isin(batches.codes, members).astype(np.float32)
            contrast = Contrast(groups, group, inside, ())
            if contrast.others == 1 or contrast.effect < LEAST_EFFECT:
                continue
            pattern = batches_pattern(batches, members, self.axes, groups.weights)
            found = _Lead(pattern, (batches.column,), contrast)
            for lead in [each for each in leads if each.pattern.kind != "position"]:
                if lead.share_in(found) >= _SAME:
                    found.also += [lead.pattern, *lead.also]
                    leads.remove(lead)
            leads.append(found)
        return leads

    def _repeats(self, groups: Groups, group: int, log_alpha: float) -> Iterator[_Lead]:
        for track in self.tracks:
            for pattern, inside in track.periods(
                groups.codes == group, groups.design_weights[0, group], log_alpha
            ):
                # One coil with a row of marks is a finding, so here the rows are the units.
                table = groups.table(np.nan_to_num(inside, nan=-1).astype(int), 2)
                if stands_out(group, table[:, 1], table.sum(axis=1)):
                    contrast = Contrast(groups, group, inside, ())
                    # Most rows have such a neighbour where unnamed strips lie on top of each other.
                    if contrast.others < 0.5 and contrast.log_p() < log_alpha:
                        yield _Lead(pattern, (track.column,), contrast)
