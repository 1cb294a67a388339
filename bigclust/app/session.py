"""A folder under review: its acts, and the classifier and report that follow them in the background."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from typing import Self

from bigclust.classes.labels import Act
from bigclust.classes.summary import Classification
from bigclust.data import files
from bigclust.errors import InputError
from bigclust.runs.classification.review_lists import ReviewLists
from bigclust.runs.classification.summary import classification_of
from bigclust.runs.contents.sketch import INHERITED
from bigclust.runs.finished_run import FinishedRun, identity_of
from bigclust.runs.folder.manifest import LABELS
from bigclust.runs.labels.append import append_acts
from bigclust.runs.labels.log import read_acts

SOURCE = "review app"
_QUIET_SECONDS = 10.0  # Writing the report takes seconds, so it waits for a pause in the labelling.
_log = logging.getLogger("bigclust")


class Session:
    """As a context manager it keeps learning from the acts, and at the end brings the report up to them.

    Attributes
    ----------
    run : the folder under all its acts. Its classifier may lag behind them, so that no click waits for a fit.
    classification : the classes' sizes and the accuracy, after the first `n_learnt` acts.
    problem : why the last work in the background failed, or "".
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.run = FinishedRun.open(location)
        self._inherited_size = self._size_of(INHERITED)
        self._learnt = ReviewLists(self.run)
        summary, _ = self.run.summary, self.run.labels  # A damaged folder fails now, and not in the page.
        self.classification: Classification | None = summary.classification
        self.n_learnt = len(self.run.acts) if self.run.is_first_release else summary.n_acts
        self._is_reported, self.problem = True, ""
        self._log_size: int | None = None
        self._lock, self._changed, self._is_closed = threading.RLock(), threading.Event(), False
        self._learner = threading.Thread(target=self._keep_up, daemon=True)

    def __enter__(self) -> Self:
        self._learner.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._changed.set()
        self._learner.join()
        self._learn()
        self._report()

    @property
    def lists(self) -> ReviewLists:
        """Those from the background, which has classified their rows already, unless acts have come since."""
        learnt, run = self._learnt, self.run
        return learnt if _has_same_labels(learnt.run, run) else ReviewLists(run)

    def append(self, acts_for: Callable[[FinishedRun], Sequence[Act]], by: str | None) -> range:
        """Put acts on disk, and return their numbers. `acts_for` is given the folder once it is locked."""
        acts: list[Act] = []

        def made(current: FinishedRun) -> list[Act]:
            acts.extend(acts_for(current))
            return acts

        with self._lock:
            self.catch_up()
            self.run = append_acts(self.run, made, SOURCE, by)
            self._changed.set()
            return range(len(self.run.acts) - len(acts), len(self.run.acts))

    def catch_up(self) -> None:
        """Take in the acts, and the labels of other folders, that other programs have added."""
        with self._lock:
            if identity_of(self.run.location) != self.run.identity:
                raise InputError("The folder holds another run by now. Start `bigclust review` again.")
            if (size := self._size_of(INHERITED)) != self._inherited_size:
                reopened = FinishedRun.open(self.run.location)
                _ = reopened.inheritance  # Read now, so that the run's later copies share it.
                self.run, self._inherited_size = reopened, size
                self._changed.set()
            if (size := self._size_of(LABELS)) != self._log_size:  # The log only grows.
                acts, self._log_size = read_acts(f"{self.run.location}/{LABELS}", self.run.acts), size
                if len(acts) != len(self.run.acts):
                    self.run = self.run.with_acts(acts, refit=False)
                    self._changed.set()

    def _size_of(self, name: str) -> int:
        return files.sizes_under(f"{self.run.location}/{name}").get("", 0)

    def _keep_up(self) -> None:
        while not self._is_closed:
            self._changed.clear()
            try:
                self._learn()
                if not self._is_closed and not self._changed.wait(_QUIET_SECONDS):
                    self._report()
                    self.problem = ""
                    self._changed.wait()
            except Exception as error:  # The labels are safe, so the page goes on and says what failed.
                self.problem = str(error) or type(error).__name__
                _log.debug("The review app could not follow its labels", exc_info=True)
                if not self._is_closed:
                    self._changed.wait()

    def _learn(self) -> None:
        run = self.run
        if self.n_learnt == len(run.acts) and _has_same_labels(self._learnt.run, run):
            return
        fitted = run.with_acts(run.acts)
        # Python 3.11 has one lock for all instances of a cached property, and clicks need this one.
        vars(fitted)["classifier"] = vars(FinishedRun)["classifier"].func(fitted)
        with self._lock:
            if self.run.inheritance is fitted.inheritance:
                self.run = fitted.with_acts(self.run.acts, refit=False)
        lists = ReviewLists(fitted)
        self.classification = classification_of(lists, with_baselines=False) if fitted.decider else None
        self._learnt, self.n_learnt, self._is_reported = lists, len(run.acts), False

    def _report(self) -> None:
        if not self._is_reported:
            from bigclust.api.reporting import refresh  # Its imports would delay the first screen.

            self.catch_up()  # With no page open, nothing else has looked.
            self._learn()
            refresh(self._learnt.run)
            self._is_reported = True


def _has_same_labels(one: FinishedRun, other: FinishedRun) -> bool:
    return len(one.acts) == len(other.acts) and one.inheritance is other.inheritance
