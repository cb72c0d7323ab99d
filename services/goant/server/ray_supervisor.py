"""The server's Ray: an embedded cluster that is restarted if it dies, or the operator's."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from functools import partial

from goant.cluster.embedded import EmbeddedRay
from goant.errors import RunError
from goant.server.configuration import Configuration
from goant.server.processes import NICENESS, POLL_INTERVAL_SECONDS

_logger = logging.getLogger(__name__)


class RaySupervisor:
    """Starts Ray in a daemon thread, so that a slow start blocks neither a lock nor shutdown."""

    def __init__(self, configuration: Configuration, stopping: threading.Event) -> None:
        self.embedded: EmbeddedRay | None = None
        self.dashboard_url: str | None = None
        self._configuration = configuration
        self._stopping = stopping
        self._lock = threading.Lock()
        self._startup: Future[EmbeddedRay] | None = None

    def wait_for_address(self) -> tuple[str, Mapping[str, str]]:
        """Return Ray's address and the environment variables that a driver needs.

        Raises:
            RunError: If the embedded Ray fails to start, or the server is stopping.
        """
        if self._configuration.ray is not None:
            return self._configuration.ray, {}
        with self._lock:
            is_alive = self.embedded is not None and self.embedded.is_alive
            if self._startup is None or (self._startup.done() and not is_alive):
                self._startup = Future()
                threading.Thread(
                    target=self._run_startup, args=[self._startup], daemon=True
                ).start()
            startup = self._startup
        while not wait([startup], POLL_INTERVAL_SECONDS).done:
            if self._stopping.is_set():
                raise RunError("The server is stopping.")
        return startup.result().address, startup.result().driver_environment

    def is_lost(self, address: str) -> bool:
        """Always false for an external cluster: Ray terminates a driver that loses one."""
        embedded = self.embedded
        return embedded is not None and not (embedded.is_alive and embedded.address == address)

    def close(self) -> None:
        if self.embedded is not None:
            self.embedded.close()

    def _run_startup(self, startup: Future[EmbeddedRay]) -> None:
        try:
            self.embedded = self._start_embedded_ray()
            startup.set_result(self.embedded)
        except Exception as error:
            startup.set_exception(error)

    def _start_embedded_ray(self) -> EmbeddedRay:
        token = None
        if self.embedded is not None:
            _logger.warning("The embedded Ray died. Starting another.")
            token = self.embedded.token
            self.embedded.close()
        start_ray = partial(EmbeddedRay, self._configuration.cpus, niceness=NICENESS, token=token)
        if self._configuration.dashboard_port is not None:
            try:
                return start_ray(dashboard_port=self._configuration.dashboard_port)
            except RunError as error:  # Ray fails as a whole if its dashboard times out.
                _logger.warning("%s Retrying without the dashboard.", error)
        return start_ray()
