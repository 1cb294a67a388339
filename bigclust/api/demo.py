"""`bigclust demo`: the main job on a generated table, for trying bigclust without data."""

from typing import TYPE_CHECKING

import numpy as np

from bigclust.api.options import DemoOptions
from bigclust.api.run import run
from bigclust.options import takes
from bigclust.records import Result

if TYPE_CHECKING:
    import pandas

_MEASURES = ("length_mm", "width_mm", "grey", "contrast", "sharpness", "texture")
# A paper machine's defects: each kind's share, and its usual measures.
_KINDS = {
    "dirt speck": (0.42, (0.9, 0.8, 70, 45, 0.75, 5)),
    "oil drop": (0.24, (7, 6, 185, 12, 0.15, 2.5)),
    "fibre lump": (0.17, (5, 3, 115, 22, 0.4, 16)),
    "coating streak": (0.09, (160, 1.2, 150, 15, 0.5, 6)),
    "wrinkle": (0.055, (60, 9, 100, 35, 0.3, 24)),
    "felt mark": (0.02, (14, 12, 135, 30, 0.7, 4)),
    "hole": (0.005, (8, 6, 245, 110, 0.92, 8)),
}
_SCATTER = (0.3, 0.25, 0.06, 0.15, 0.12, 0.2)  # of each measure's logarithm
_REELS, _REEL_METRES, _WEB_MM, _FELT_METRES = 112, 9000, 6000, 31.4
_LABELLED_ROWS = 500


def defect_table(n_rows: int, seed: int = 0) -> "pandas.DataFrame":
    """A week of a paper machine's defects, in the order of time, with their true `kind`.

    Oil drips at night, streaks run in one lane, wrinkles at the edges, and in four reels the felt leaves
    its mark once a turn.
    """
    import pandas

    random, names = np.random.default_rng((7, seed)), np.array(list(_KINDS))
    shares, usual = (np.array(column) for column in zip(*_KINDS.values(), strict=True))
    which = random.choice(len(names), n_rows, p=shares)
    kind = names[which]
    reel, along, across = random.integers(_REELS, size=n_rows), random.random(n_rows), random.random(n_rows)

    at_night = (kind == "oil drop") & (random.random(n_rows) < 0.6)
    reel[at_night] -= reel[at_night] % 16 - reel[at_night] % 4  # A day has 16 reels.
    streak, wrinkle, mark = (kind == name for name in ("coating streak", "wrinkle", "felt mark"))
    across[streak] = random.normal(0.7, 0.01, streak.sum())
    across[wrinkle] = random.beta(0.15, 0.15, wrinkle.sum())
    reel[mark] = 70 + reel[mark] % 4
    along[mark] = (along[mark] * _REEL_METRES // _FELT_METRES) * _FELT_METRES / _REEL_METRES

    measures = usual[which] * random.lognormal(0, _SCATTER, (n_rows, len(_MEASURES)))
    table = pandas.DataFrame(
        {
            "time": pandas.Timestamp("2026-03-02")
            + pandas.to_timedelta(((reel + along) * 5400).round(), "s"),
            "reel": np.char.add("R", (1000 + reel).astype(str)),
            "along_m": (along * _REEL_METRES).round(2),
            "across_mm": (across * _WEB_MM).round(),
            **dict(zip(_MEASURES, measures.round(2).T, strict=True)),
            "kind": kind,
        }
    ).sort_values("time", kind="stable", ignore_index=True)
    table.insert(0, "defect", [f"D{number:07}" for number in range(n_rows)])
    return table


@takes(DemoOptions)
def demo(options: DemoOptions) -> Result:
    """Find the kinds and their causes among `rows` generated defects, 500 of which are labelled."""
    table = defect_table(options.rows, options.seed)
    labelled = table.sample(min(_LABELLED_ROWS, options.rows), random_state=options.seed).index
    labelled = labelled.union(table.drop_duplicates("kind").index)
    return run(
        table.assign(kind=table["kind"].where(table.index.isin(labelled), "")),
        options.out,
        id="defect",
        truth="kind",
        position="along_m,across_mm",
        serious=[kind for kind in ("hole", "wrinkle") if kind in set(table["kind"])],
        seed=options.seed,
        overwrite=options.overwrite,
    )
