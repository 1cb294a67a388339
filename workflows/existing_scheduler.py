"""Submit a run to a Dask scheduler that is already there.

    python workflows/existing_scheduler.py ADDRESS DATA OUT [K]

For a tls:// address, Dask takes the certificates from its configuration (distributed.comm.tls).
"""

import sys

from distributed import Client

import bigclust

address, data, out, *k = sys.argv[1:]

with Client(address) as client:
    print(f"Watch {client.dashboard_link.removesuffix('/status')}/bigclust")
    summary = bigclust.run(data, out, k=k[0] if k else "2:20")
print(f"k = {summary['k']}. The results are in {out}.")
