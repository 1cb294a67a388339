"""The time of a night's work on the demo's table, beside scikit-learn doing the same.

    python benchmarks/night.py [ROWS...]            # 2,000 and 2 million

Classify: read a Parquet file, give each row its cluster, class, confidence and novelty, and write them.
Label: add 100 labels to 500, fit the classifier again, cross-validate it, and list the rows to label next.
bigclust also seeks causes, new groups and shifts, and writes a report; the peer does none of that.
The peer's classifier is extra trees, its most accurate in `triage.py all`, with an isolation forest.
"""

import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEATURES = ["length_mm", "width_mm", "grey", "contrast", "sharpness", "texture"]
RUN_ROWS, FIRST_LABELS, MORE_LABELS = 50_000, 500, 100


def prepare(folder, rows):
    """A run and the peer's models, from one week, and the rows of another."""
    import numpy as np
    from sklearn.cluster import KMeans
    from sklearn.ensemble import ExtraTreesClassifier, IsolationForest
    from sklearn.preprocessing import StandardScaler

    import bigclust
    from bigclust.api.demo import defect_table

    folder.mkdir(parents=True, exist_ok=True)
    night = defect_table(rows, 1)
    night.drop(columns="kind").to_parquet(folder / "night.parquet")
    night.kind.to_frame().to_parquet(folder / "kinds.parquet")
    more = night.sample(MORE_LABELS, random_state=0)
    more[["defect"]].assign(label=more.kind).to_csv(folder / "labels.csv", index=False)
    week = defect_table(RUN_ROWS)
    known = week.sample(FIRST_LABELS, random_state=0)
    roles = {"id": "defect", "truth": "kind", "position": "along_m,across_mm"}
    k = bigclust.run(week.assign(kind=known.kind), folder / "run", overwrite=True, **roles).k
    scaler = StandardScaler().fit(logs := np.log(week[FEATURES].to_numpy()))
    values = scaler.transform(logs)
    labelled = values[known.index], known.kind.to_numpy(str)
    models = KMeans(k).fit(values), ExtraTreesClassifier(n_jobs=-1).fit(*labelled)
    saved = scaler, *models, IsolationForest(n_jobs=-1).fit(values), labelled
    (folder / "peer.pickle").write_bytes(pickle.dumps(saved))


def classify(folder, out):
    import bigclust

    bigclust.predict(folder / "run", folder / "night.parquet", out / "night")
    bigclust.export(out / "night", out / "rows.parquet")


def label(folder, out):
    import bigclust

    bigclust.label(out / "night", folder / "labels.csv")


def peer_classify(folder, out):
    import joblib
    import numpy as np
    import pandas as pd

    scaler, clusters, trees, forest, _ = pickle.loads((folder / "peer.pickle").read_bytes())
    rows = pd.read_parquet(folder / "night.parquet")
    values = scaler.transform(np.log(rows[FEATURES].to_numpy()))
    chances, distances = trees.predict_proba(values), clusters.transform(values)
    with joblib.parallel_config("threading", n_jobs=-1):
        novelty = -forest.score_samples(values)
    rows.drop(columns=FEATURES).assign(
        cluster=distances.argmin(axis=1),
        distance=distances.min(axis=1),
        predicted_class=pd.Categorical.from_codes(chances.argmax(axis=1), trees.classes_),
        confidence=chances.max(axis=1),
        novelty=novelty,
    ).to_parquet(out / "rows.parquet")


def peer_label(folder, out):
    import numpy as np
    import pandas as pd
    from sklearn.model_selection import KFold, cross_val_predict

    scaler, _, trees, _, (values, classes) = pickle.loads((folder / "peer.pickle").read_bytes())
    rows = pd.read_parquet(folder / "night.parquet", columns=["defect", *FEATURES])
    more = pd.read_csv(folder / "labels.csv")
    more = more.merge(rows[rows.defect.isin(more.defect)])
    values = np.vstack([values, scaler.transform(np.log(more[FEATURES].to_numpy()))])
    classes = np.append(classes, more.label.to_numpy(str))
    cross_val_predict(trees, values, classes, cv=KFold(5, shuffle=True))
    some = rows.sample(min(len(rows), 16_000))  # as many as bigclust looks through
    chances = trees.fit(values, classes).predict_proba(scaler.transform(np.log(some[FEATURES].to_numpy())))
    margins = np.diff(np.sort(chances)[:, -2:])[:, 0]
    some.iloc[np.argsort(margins)[:100]].to_csv(out / "review.csv")


def in_a_new_process(job, folder, out):
    subprocess.run([sys.executable, __file__, job.__name__, folder, out], check=True)


def compare(sizes):
    import pandas as pd
    from datasets import CACHE
    from timing import table_head, table_row

    def seconds(call, jobs, folder):
        times = []
        for job in jobs:
            start = time.perf_counter()
            call(job, folder, out)
            times.append(time.perf_counter() - start)
        found, kinds = (pd.read_parquet(path) for path in (out / "rows.parquet", folder / "kinds.parquet"))
        shutil.rmtree(out)
        out.mkdir()
        return *times, (found.predicted_class == kinds.kind).mean()

    for rows in {2000, *sizes}:
        if not (CACHE / f"night-{rows}/peer.pickle").exists():
            prepare(CACHE / f"night-{rows}", rows)
    calls = {"new process": in_a_new_process, "after imports": lambda job, *paths: job(*paths)}
    contenders = {"bigclust": (classify, label), "scikit-learn": (peer_classify, peer_label)}
    table_head("Rows", "In", "Program", "Classify, s", "Label, s", "Accuracy")
    with tempfile.TemporaryDirectory() as scratch:
        (out := Path(scratch, "out")).mkdir()
        for jobs in contenders.values():
            seconds(calls["after imports"], jobs, CACHE / "night-2000")
        for rows in sizes:
            for where, call in calls.items():
                for name, jobs in contenders.items():
                    first, second, accuracy = seconds(call, jobs, CACHE / f"night-{rows}")
                    table_row(f"{rows:,}", where, name, f"{first:.2f}", f"{second:.2f}", f"{accuracy:.4f}")


if __name__ == "__main__":
    if all(map(str.isdigit, sys.argv[1:])):
        compare([int(rows) for rows in sys.argv[1:]] or [2000, 2_000_000])
    else:
        globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
