"""Joining a cluster, or starting one that lasts as long as the job."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bigclust.data.locations import public_name
from bigclust.engine.progress import watcher
from bigclust.errors import InputError
from bigclust.options import Deployment, Location, takes

if TYPE_CHECKING:
    from distributed import Client


@takes(Deployment)
@contextmanager
def connected(where: Deployment) -> Iterator["Client"]:
    """A context in which a Dask cluster, joined or started, is the current one."""
    import distributed

    from bigclust.deploy.dashboard import link_to_page
    from bigclust.deploy.files import read_cluster_file
    from bigclust.deploy.launchers import Local

    scheduler, cluster, workers, memory = where.scheduler, where.cluster, where.workers, where.memory
    tls_ca_file, tls_cert, tls_key = where.tls_ca_file, where.tls_cert, where.tls_key
    if scheduler and cluster:
        raise InputError("--scheduler joins a cluster and --cluster starts one. Give only one of them.")
    if (scheduler or cluster) and (workers or memory):
        raise InputError(
            "--workers and --memory size a cluster on this machine. Omit them with --scheduler or --cluster."
        )
    if not scheduler and (tls_ca_file or tls_cert or tls_key):
        raise InputError(
            "The --tls options go with --scheduler. A cluster that bigclust starts has its own keys."
        )
    with ExitStack() as stack:
        if scheduler:
            address = _address(os.fspath(scheduler))
            client = stack.enter_context(_joined(address, _security(address, tls_ca_file, tls_cert, tls_key)))
        else:
            launcher = read_cluster_file(cluster) if cluster else Local(workers=workers, memory=memory)
            client = stack.enter_context(distributed.Client(stack.enter_context(launcher.started())))
        watcher().say(f"Dashboard: {link_to_page(client)}")
        if not client.nthreads():
            watcher().say("Waiting for a worker to join the scheduler.")
            client.submit(int, pure=False).result()  # An adaptive cluster starts workers only for tasks.
        yield client


def _address(given: str) -> str:
    """Dask would wait for ever for a scheduler file that is not there."""
    if "://" in given or (given.rpartition(":")[2].isdigit() and not Path(given).exists()):
        return given
    try:
        return str(json.loads(Path(given).expanduser().read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"--scheduler {given} is neither an address like tls://host:8786 nor a scheduler file "
            f"({type(error).__name__}: {error}). Check that the scheduler has started."
        ) from None


def _security(address: str, ca_file: Location | None, cert: Location | None, key: Location | None) -> Any:
    """None leaves it to Dask's own configuration."""
    from distributed import Security

    if not (ca_file or cert or key):
        if address.startswith("tls://") and not Security().get_tls_config_for_role("client")["cert"]:
            raise InputError(
                f"{public_name(address)} needs TLS. Give --tls-ca-file, --tls-cert and --tls-key."
            )
        return None
    if not (ca_file and cert):
        raise InputError("TLS needs both --tls-ca-file and --tls-cert.")
    if address.startswith("tcp://"):
        raise InputError(
            f"{public_name(address)} is not encrypted. Use its tls:// address, or omit the --tls options."
        )
    files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    paths = {name: Path(file).expanduser() for name, file in files.items() if file}
    for path in paths.values():
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the --tls options.")
    return Security(require_encryption=True, **{name: str(path) for name, path in paths.items()})


def _joined(address: str, security: Any) -> "Client":
    import distributed
    from distributed.versions import VersionMismatchWarning

    if security and "://" not in address:
        address = f"tls://{address}"
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):  # A job checks them.
            return distributed.Client(address, timeout=15, security=security)
    except (OSError, ValueError) as error:
        suspects = "the address and the certificates" if security else "the address"
        raise InputError(
            f"Cannot reach a Dask scheduler at {public_name(address)}: {public_name(str(error))}. "
            f"Check {suspects}."
        ) from None
