"""The connection of this process to an embedded or an existing Ray cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from urllib.parse import urlsplit

import ray

from goant.cluster import ray_internals
from goant.cluster.components import ComponentActorPool
from goant.cluster.embedded import EmbeddedRay
from goant.cluster.pool import EvaluatorPool
from goant.errors import RunError, SettingsError

_CONNECT_TIMEOUT_SECONDS = 5


class Cluster:
    """The actors that successive runs on one connection reuse.

    `cpus` is the fixed size of an embedded cluster, and None for any other.
    """

    current: Cluster | None = None

    def __init__(self, cpus: int | None = None) -> None:
        self.cpus = cpus
        self.components = ComponentActorPool()
        # All drivers of one version share the evaluators, so no run starves another of CPUs.
        self.pool = EvaluatorPool(namespace=f"goant-{version('goant')}")

    @property
    def dashboard_url(self) -> str | None:
        return ray_internals.get_dashboard_url()


@contextmanager
def connect(address: str, *, cpus: int | None = None) -> Iterator[Cluster]:
    """Connect to Ray for the duration of the block, in which Ray's own API also works.

    An enclosing `connect` or `ray.init` is reused, so the runs in one block share their actors.

    Args:
        address: `local` for an embedded cluster, `auto`, or the `HOST:PORT` of a cluster of which
            this machine is a node.
        cpus: The size of an embedded cluster. Default: all usable cores.

    Raises:
        SettingsError: If `address` is malformed.
        RunError: If the cluster does not start or is unreachable.
    """
    if Cluster.current is not None:
        yield Cluster.current
        return
    with ExitStack() as stack:
        if ray.is_initialized():
            cluster = Cluster()
        elif address == "local":
            cpus = cpus or os.process_cpu_count() or 1
            embedded = stack.enter_context(EmbeddedRay(cpus))
            environment = embedded.driver_environment
            stack.enter_context(ray_internals.apply_offline_environment(environment))
            stack.enter_context(_join_cluster(embedded.address))
            cluster = Cluster(cpus)
        else:
            _require_reachable_address(address)
            stack.enter_context(_join_cluster(address))
            cluster = Cluster()
        Cluster.current = cluster
        try:
            yield cluster
        finally:
            Cluster.current = None


def _require_reachable_address(address: str) -> None:
    """Fail fast, since Ray retries an unreachable address for many minutes."""
    if address == "auto":
        return
    try:
        url = urlsplit(f"//{address}")
        host, port = url.hostname, url.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise SettingsError(
            "--ray must be local, auto, or the HOST:PORT of a cluster that this machine has "
            f"joined with `ray start`; got {address!r}."
        )
    try:
        socket.create_connection((host, port), _CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise RunError(
            f"No Ray cluster is reachable at {address} ({error.strerror or error}). Check the "
            "address, or use --ray local."
        ) from None


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    previous_handler = signal.getsignal(signal.SIGTERM)
    with ray_internals.configure_driver():
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError) as error:
            raise RunError(f"Cannot join the Ray cluster at {address}: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()
            is_main_thread = threading.current_thread() is threading.main_thread()
            if previous_handler is not None and is_main_thread:
                signal.signal(signal.SIGTERM, previous_handler)
