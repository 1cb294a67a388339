"""From what the page asks to the acts that are logged, and from those to the history that it shows."""

from collections import Counter
from dataclasses import dataclass, replace

from bigclust.app.overview import subclusters_of
from bigclust.app.requests import ActRequest, GroupKey
from bigclust.classes.labels import Act, undone
from bigclust.errors import InputError
from bigclust.runs.finished_run import FinishedRun
from bigclust.text import counted, listed, quoted

_LONGEST_NAME = 200  # characters. A longer one was pasted by mistake.
_HISTORY_LINES = 200


@dataclass(frozen=True)
class HistoryLine:
    number: int
    text: str
    by: str
    time: str
    source: str
    is_undone: bool
    is_undo: bool


def acts_for(request: ActRequest, run: FinishedRun) -> list[Act]:
    if max(map(len, [request.name, request.by, *request.labels])) > _LONGEST_NAME:
        raise InputError(f"A name may have {_LONGEST_NAME} characters at most. Nothing was changed.")
    acts: list[Act] = []
    if request.kind == "label" and request.rows:
        acts = [Act.label_rows(request.rows, request.labels)]
    elif request.kind == "exclude" and request.rows:
        acts = [Act.exclude(request.rows)]
    elif request.kind == "confirm" and request.rows:
        return acts_for(_still_to_confirm(run, request), run)
    elif request.kind == "name":
        acts = [_naming(run, key, request.name) for key in request.groups]
    elif request.kind == "rename":
        acts = [Act.rename([request.class_], request.name)]
    elif request.kind == "serious":
        _require_classes(run, [request.class_])
        others = [name for name in run.serious if name != request.class_]
        acts = [Act.set_serious([*others, request.class_] if request.is_serious else others)]
    elif request.kind in ("undo", "redo"):
        acts = [Act.undo(number) for number in _to_undo(run, request)]
    if not acts:
        raise InputError("Nothing is selected.")
    return acts


def _require_classes(run: FinishedRun, names: list[str]) -> None:
    if gone := sorted(set(names) - set(run.classes)):
        raise InputError(f"There is no class {listed(gone)} any more.")


def _still_to_confirm(run: FinishedRun, request: ActRequest) -> ActRequest:
    """The page's guesses may be older than a correction, which they must not replace."""
    if len(request.labels) != len(request.rows):
        raise InputError("Give one label for each row. No label was added.")
    excluded = run.labels.excluded if len(request.rows) > 1 else set()
    guesses = {
        row: guess
        for row, guess in zip(request.rows, request.labels, strict=True)
        if run.labels.of_rows.get(row, guess) == guess and row not in excluded
    }
    if not guesses:
        raise InputError("What you confirmed is excluded, or has another label by now.")
    _require_classes(run, list(guesses.values()))
    return replace(request, kind="label", rows=list(guesses), labels=list(guesses.values()))


def _to_undo(run: FinishedRun, request: ActRequest) -> list[int]:
    """The acts themselves or, to bring them back, the undos that stand in their way."""
    void, numbers = undone(run.acts), request.numbers
    if request.kind == "redo":
        numbers = [at for at, act in enumerate(run.acts) if act.kind == "undo" and act.number in numbers]
    if not (standing := [number for number in numbers if number not in void]):
        raise InputError(f"That is {request.kind}ne already.")
    return standing


def _naming(run: FinishedRun, key: GroupKey, name: str) -> Act:
    subclusters, own = run.sketch.subclusters, subclusters_of(run, key)
    if key.parts == 1 and own[0] < len(subclusters.clusters):
        return Act.name_cluster(key.family, name)
    if own[0] >= subclusters.first_new:
        return Act.name_new_group(own[0] - subclusters.first_new, name)
    return Act.name_part(own.tolist(), name)


def history(run: FinishedRun, offset: int) -> list[HistoryLine]:
    """The latest first."""
    void, numbered = undone(run.acts), list(enumerate(run.acts))[::-1]
    return [
        HistoryLine(
            number, described(run, act), act.by, act.time, act.source, number in void, act.kind == "undo"
        )
        for number, act in numbered[offset : offset + _HISTORY_LINES]
    ]


def described(run: FinishedRun, act: Act) -> str:
    rows, name = counted(len(act.rows or ()), "row"), quoted(act.name or "")
    match act.kind:
        case "rows":
            return f"Labelled {rows} {listed((each for each, _ in Counter(act.labels).most_common()), 3)}"
        case "exclude":
            return f"Excluded {rows}"
        case "cluster":
            return f"Named cluster {act.number} {name}"
        case "group":
            return f"Named new group {act.number} {name}"
        case "part":
            return f"Named part of a cluster {name}"
        case "rename":
            return f"Renamed {listed(act.classes or ())} to {name}"
        case "serious":
            return f"Serious: {listed(act.classes or ()) or 'no class'}"
        case "undo":
            is_undo = True
            while (act := run.acts[act.number or 0]).kind == "undo":
                is_undo = not is_undo
            return f"{'Undone' if is_undo else 'Redone'}: {described(run, act)}"
