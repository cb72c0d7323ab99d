"""A private Ray cluster on this machine, which uses loopback only.

The head is a child process with its own environment and HOME, so the user's HOME is not modified.
"""

import json
import os
import secrets
import select
import shutil
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from goant.cluster.ray_internals import OFFLINE_ENVIRONMENT, prepare_offline_home
from goant.errors import RunError

_MAX_TEMP_PATH_LENGTH = 20  # It is the prefix of Ray's socket paths, which have at most 107 bytes.
_STARTUP_TIMEOUT_SECONDS = 120
_SHUTDOWN_TIMEOUT_SECONDS = 30


class EmbeddedRay(AbstractContextManager["EmbeddedRay"]):
    """A running one-node cluster. It stops on `close`, or when this process dies.

    Args:
        cpus: The number of CPUs that Ray schedules.
        dashboard_port: The preferred port. 0 selects a free one, and None disables the dashboard.
        niceness: The increment to the niceness of Ray's processes.
        token: The authentication token. Default: `RAY_AUTH_TOKEN`, or a random one.

    Raises:
        RunError: If Ray fails to start or times out.
    """

    def __init__(
        self,
        cpus: int,
        *,
        dashboard_port: int | None = None,
        niceness: int = 0,
        token: str | None = None,
    ) -> None:
        self.token = token or os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)
        authentication = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token}
        self.driver_environment = OFFLINE_ENVIRONMENT | authentication
        parent = None if len(tempfile.gettempdir()) <= _MAX_TEMP_PATH_LENGTH else "/tmp"
        self._home = Path(tempfile.mkdtemp(prefix="goant-", dir=parent))
        log_path = self._home / "head.log"
        arguments = {"cpus": cpus, "dashboard_port": dashboard_port, "niceness": niceness}
        with log_path.open("w") as log_file:
            self._head = subprocess.Popen(
                [sys.executable, "-P", "-m", "goant.cluster.head", json.dumps(arguments)],
                env=os.environ | prepare_offline_home(self._home) | self.driver_environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                process_group=0,  # Ctrl-C reaches only this process, which then stops the head.
            )
        try:
            self.address, self.dashboard_url = self._read_addresses(log_path)
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self._head.poll() is None

    def close(self) -> None:
        if self._head.stdin is not None and not self._head.stdin.closed:
            try:
                self._head.communicate(timeout=_SHUTDOWN_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                self._head.kill()
                self._head.wait()
        shutil.rmtree(self._home, ignore_errors=True)

    def _read_addresses(self, log_path: Path) -> tuple[str, str | None]:
        assert self._head.stdout is not None
        poller = select.poll()
        poller.register(self._head.stdout, select.POLLIN)
        if not poller.poll(1000 * _STARTUP_TIMEOUT_SECONDS):
            self._head.kill()  # Ray's reaper process then stops the others.
            raise RunError(f"Ray did not start within {_STARTUP_TIMEOUT_SECONDS} seconds.")
        if line := self._head.stdout.readline():
            return tuple(json.loads(line))
        cause = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
        raise RunError(f"Ray did not start: {cause}")
