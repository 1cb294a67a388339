"""Tables with known causes, and the search on a table whose kinds stand for the clusters."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd

from bigclust.causes.find import find_causes
from bigclust.causes.sample import SampleContext
from bigclust.data.source import InMemory, Stored
from bigclust.engine.rows import Rows

START = pd.Timestamp("2030-04-01")  # a Monday


@dataclass(frozen=True, eq=False)
class Held(Stored):
    array: np.ndarray

    def read(self, start, stop):
        return self.array[start:stop]


@dataclass(frozen=True, eq=False)
class Given:
    codes: np.ndarray
    n_clusters: int

    def labels(self, block):
        return self.codes[block.rows]


def statistic_of(frame, time=None, position=(), by=(), **more):
    """`frame` has the column `kind`, which holds the clusters' numbers."""
    given = Given(frame["kind"].to_numpy(np.int32), int(frame["kind"].max()) + 1)
    columns = {name: frame[name].to_numpy() for name in frame if name != "kind"}
    context = {name: Held(values.shape, values.dtype, None, values) for name, values in columns.items()}
    roles = SimpleNamespace(time=time, position=position, by=by, image=None)
    return SampleContext(context, roles, given, given.labels, **more)


def sample_of(frame, **more):
    values = np.zeros((len(frame), 1), np.float32)
    rows = Rows(InMemory(values.shape, values.dtype, None, values), None)
    return rows.reduce("sampling", [statistic_of(frame, **more)])[0]


def causes_of(frame, **more):
    return find_causes(sample_of(frame, **more)).causes


def strip(seed=0, rows=2000, coils=336, scatter=0.0):
    """Four weeks of coils, and eight kinds without a cause. `scatter` is that of their log rates by coil."""
    random = np.random.default_rng(seed)
    batches = pd.DataFrame({"coil": 70_000 + np.arange(coils), "line": np.resize(["A", "B", "C"], coils)})
    batches["hours"], batches["load"] = np.arange(coils) * 672 / coils, random.lognormal(0, 0.4, coils)
    parts = []
    for kind in range(8):
        chances = batches["load"] * random.lognormal(0, scatter, coils)
        parts.append(
            batches.sample(rows, replace=True, weights=chances, random_state=random).assign(kind=kind)
        )
    frame = pd.concat(parts, ignore_index=True).drop(columns="load")
    frame["along"], frame["across"] = random.uniform(0, [[900], [1200]], (2, len(frame))).round(3)
    frame["seen"] = START + pd.to_timedelta(frame.pop("hours") + frame["along"] / 450, "h")
    frame["camera"] = (frame["across"] // 300).astype(int) + 1
    return frame


def thinned(frame, kind, is_inside, ratio, seed=0):
    """With the kind `ratio` times as common inside as outside."""
    is_kept = np.random.default_rng(seed).random(len(frame)) < 1 / ratio
    return frame[(frame["kind"] != kind) | is_inside | is_kept].reset_index(drop=True)


def with_marks(frame, kind, period, coils=3, marks=120, noise=0.003, seed=0):
    random = np.random.default_rng(seed)
    chosen = frame.drop_duplicates("coil").sample(coils, random_state=random)
    added = chosen.loc[chosen.index.repeat(marks)].assign(kind=kind)
    turns = np.concatenate([random.choice(marks * 5 // 4, marks, replace=False) for _ in range(coils)])
    added["along"] = (
        np.repeat(random.uniform(0, 99, coils), marks) + period * turns + random.normal(0, noise, len(added))
    )
    return pd.concat([frame, added], ignore_index=True), set(chosen["coil"].astype(str))


def wafers(seed=0, count=24, rows=1200):
    """Discs of radius 150. Kinds 0 to 3 lie at the rim, at the centre, in a ring and in a spot."""
    random = np.random.default_rng(seed)
    kinds = np.repeat(np.arange(9), rows)
    radii, angles = 150 * np.sqrt(random.random(len(kinds))), random.uniform(0, 2 * np.pi, len(kinds))
    is_planted = random.random(len(kinds)) < 0.6
    for kind, (low, high) in enumerate([(140, 150), (0, 30), (80, 95)]):
        radii = np.where(is_planted & (kinds == kind), random.uniform(low, high, len(kinds)), radii)
    spot = random.normal([[60], [-70]], 9, (2, len(kinds)))
    x, y = np.where(is_planted & (kinds == 3), spot, radii * [np.cos(angles), np.sin(angles)])
    names = np.array([f"W{at:02}" for at in range(count)], object)
    return pd.DataFrame({"kind": kinds, "wafer": random.choice(names, len(kinds)), "x": x, "y": y})
