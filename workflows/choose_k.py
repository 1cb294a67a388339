"""Choose k for a very large defect database.

    python workflows/choose_k.py DATA OUT [ROWS]

A wide range of k is tried on a sample of ROWS rows. Only the best few values then meet all the rows.
After an interruption, the same command goes on.
"""

import sys

import bigclust

data, out = sys.argv[1:3]
sample = int(sys.argv[3]) if sys.argv[3:] else 1_000_000

look = bigclust.run(data, f"{out}/sample", k=range(2, 21), sample=sample)
shortlist = [look["k"], *look["runners_up"]]
print(f"The sample suggests k in {sorted(shortlist)}.")

summary = bigclust.run(data, f"{out}/all", k=shortlist)
print(f"k = {summary['k']} for all {summary['rows']:,} rows. The results are in {out}/all.")
