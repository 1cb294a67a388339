import numpy as np
import pandas as pd

import bigclust


def test_a_cluster_without_labels_is_doubted_while_each_named_one_is_a_new_class(tmp_path):
    values = np.random.default_rng(0).normal(size=(1200, 2))  # One cloud, so that its six clusters touch.

    def confidence_in_the_rest(names):
        bigclust.run(values, out := tmp_path / "".join(names), 6, indices="davies_bouldin")
        bigclust.label(out, pd.DataFrame({"cluster": range(3), "label": names}))
        return bigclust.export(out, where="cluster > 2")["confidence"]

    assert confidence_in_the_rest(["pit", "dent", "hole"]).max() <= 0.25
    assert confidence_in_the_rest(["pit", "pit", "dent"]).max() > 0.5
