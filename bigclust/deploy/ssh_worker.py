"""A worker at the far end of ssh. Its orders and keys come on standard input, and it ends when that does."""

import asyncio
import json
import os
import signal
import sys
import threading


def _end_with_the_session() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGKILL)  # The worker watches its nanny, and follows it.


async def _serve() -> None:
    orders = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_session, daemon=True).start()
    from distributed import Nanny, Security

    keys = orders["tls"]
    security = Security(
        require_encryption=True,
        tls_ca_file=keys["ca_file"],
        tls_worker_cert=keys["cert"],
        tls_worker_key=keys["key"],
    )
    async with Nanny(
        orders["scheduler"],
        name=orders["name"],
        nthreads=orders["threads"],
        memory_limit=orders["memory"],
        security=security,
        dashboard_address="127.0.0.1:0",
        death_timeout=60,
    ) as nanny:
        await nanny.finished()


if __name__ == "__main__":
    asyncio.run(_serve())
