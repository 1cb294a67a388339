"""`levels.npz`: a run's models for all the values of k that it tried, so that `cut` need not fit."""

from collections.abc import Sequence
from dataclasses import replace

from bigclust.data import files
from bigclust.data.model import Model
from bigclust.records import plain
from bigclust.runs.contents import array_files

LEVELS_FILE, _ENTRY = "levels.npz", "json"


def save_levels(location: str, models: Sequence[Model], chosen: Model) -> None:
    """Only what differs from the chosen model is stored: one tree may serve every k."""
    levels, arrays = {}, dict[str, object]()
    for model in models:
        k, own = len(model.centres), {n: a for n, a in model.arrays.items() if a is not chosen.arrays.get(n)}
        levels[k] = {"n_iter": model.n_iter, "settings": model.settings, "arrays": list(own)}
        arrays |= {f"{k}/{name}": values for name, values in {"centres": model.centres, **own}.items()}
    files.write(location, array_files.pack({"levels": plain(levels)}, arrays, _ENTRY))


def load_levels(location: str, chosen: Model) -> list[Model]:
    saved, arrays = array_files.unpack(location, _ENTRY)
    return [
        replace(
            chosen,
            centres=arrays[f"{k}/centres"],
            n_iter=level["n_iter"],
            settings=level["settings"],
            arrays=chosen.arrays | {name: arrays[f"{k}/{name}"] for name in level["arrays"]},
        )
        for k, level in saved["levels"].items()
    ]
