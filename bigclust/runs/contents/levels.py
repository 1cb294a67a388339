"""`levels.npz`: a run's models for all the values of k that it tried, so that `cut` need not fit."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bigclust.data import files, storage
from bigclust.data.locations import public_name
from bigclust.data.model import Model
from bigclust.errors import InputError

FORMAT_VERSION = 1
LEVELS_FILE = "levels.npz"


def save_levels(location: str, models: Sequence[Model], chosen: Model) -> None:
    """Only what differs from the chosen model is stored: one tree may serve every k."""
    records = {}
    arrays: Any = {}  # NumPy's annotations take every keyword of `savez` for `allow_pickle`.
    for model in models:
        k, own = len(model.centres), {n: a for n, a in model.arrays.items() if a is not chosen.arrays.get(n)}
        records[k] = {"n_iter": model.n_iter, "settings": model.settings, "arrays": list(own)}
        arrays |= {f"{k}/{name}": values for name, values in {"centres": model.centres, **own}.items()}
    text = storage.to_json({"format_version": FORMAT_VERSION, "levels": records})
    np.savez(content := io.BytesIO(), json=np.frombuffer(text, np.uint8), **arrays)
    files.write(location, content.getvalue())


def load_levels(location: str, chosen: Model) -> list[Model]:
    def level(k: str, record: Any) -> Model:
        own = {name: arrays[f"{k}/{name}"] for name in record["arrays"]}
        changes = {"centres": arrays[f"{k}/centres"], "arrays": chosen.arrays | own}
        return replace(chosen, n_iter=record["n_iter"], settings=record["settings"], **changes)

    try:
        arrays = np.load(io.BytesIO(files.read(location)))
        saved = json.loads(arrays["json"].tobytes())
        if saved["format_version"] != FORMAT_VERSION:
            raise ValueError(f"it has format version {saved['format_version']}")
        return [level(k, record) for k, record in saved["levels"].items()]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{public_name(location)} cannot be read ({error}). Run again with this -k."
        ) from None
