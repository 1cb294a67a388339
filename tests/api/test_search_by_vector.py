import json

import numpy as np
import pytest

import bigclust

VALUES = np.random.default_rng(0).normal(size=(200, 3))


def test_a_vector_finds_its_nearest_rows_in_every_spelling(command, tmp_path):
    vector = np.array([0.5, -1, 0.25])
    np.save(data := tmp_path / "data.npy", VALUES)
    np.save(file := tmp_path / "vector.npy", vector)
    nearest = np.argsort(np.square(VALUES - vector).sum(axis=1))[:5].tolist()
    found = [bigclust.search(data, like, n=5) for like in (vector, vector[None], [0.5, -1, 0.25], file)]
    found.append(json.loads(command("search", data, "--like", "0.5,-1,0.25", "-n", 5, "--json").stdout))
    assert [[line["row"] for line in each["results"]] for each in found] == [nearest] * 5


def test_a_vector_of_another_length_is_refused():
    with pytest.raises(bigclust.InputError, match="2 values, and the data has 3"):
        bigclust.search(VALUES, [0.5, 1.0])
