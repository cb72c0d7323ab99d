"""Runs the application until SIGINT or SIGTERM, then stops all child processes."""

import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn

from goant.errors import SettingsError
from goant.server.app import create_app
from goant.server.configuration import Configuration
from goant.server.control import ControlPlane
from goant.server.job_kinds import prepare_job

_SHUTDOWN_TIMEOUT_SECONDS = 5


def serve(
    configuration: Configuration,
    host: str,
    port: int,
    on_ready: Callable[[str, ControlPlane], None],
) -> None:
    """Serve HTTP on `host` and `port`; port 0 selects a free port.

    Requests are served while Ray starts. `on_ready` receives the URL once Ray is connected.

    Raises:
        GoAntError: If the port or the runs directory is in use, or Ray is unreachable.
    """
    # Spawned processes must not import modules from the working directory.
    os.environ["PYTHONSAFEPATH"] = "1"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    control = ControlPlane(configuration)
    http_server = uvicorn.Server(
        uvicorn.Config(
            create_app(control),
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
    )
    with suppress(KeyboardInterrupt), _bind_socket(host, port) as listener, control.open():
        control.jobs.recover_jobs(partial(prepare_job, control))
        control.remove_unused_uploads()
        listener.listen(http_server.config.backlog)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        http_thread = threading.Thread(target=http_server.run, args=[[listener]], daemon=True)
        http_thread.start()
        try:
            control.scheduler.start()
            on_ready(url, control)
            http_thread.join()
        finally:
            # Event streams and pending jobs must end for their connections to close.
            control.stopping.set()
            http_server.should_exit = True
            http_thread.join()


def _bind_socket(host: str, port: int) -> socket.socket:
    # asyncio disables Nagle's algorithm only on sockets with an explicit protocol.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SettingsError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    return listener
