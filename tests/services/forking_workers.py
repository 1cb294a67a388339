"""For each line of input, a new worker process. Forking spares each of them the imports."""

import asyncio
import importlib
import os
import sys

from distributed import Security, Worker

address, certificate, key = sys.argv[1:]
for module in ("bigclust.api.run", "s3fs"):
    importlib.import_module(module)


async def work():
    security = Security(tls_ca_file=certificate, tls_worker_cert=certificate, tls_worker_key=key)
    async with Worker(
        address, security=security, nthreads=1, memory_limit="2GB", dashboard_address="127.0.0.1:0"
    ) as worker:
        print(os.getpid(), flush=True)
        await worker.finished()


for _ in sys.stdin:
    if os.fork() == 0:
        asyncio.run(work())
        os._exit(0)
