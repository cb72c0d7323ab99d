"""The head process of an `EmbeddedRay`.

It prints the cluster's addresses, then waits until its standard input closes or Ray fails.
"""

import json
import os
import select
import shutil
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from goant.cluster.ray_internals import ESSENTIAL_PROCESS_NAMES, is_offline_home, start_head_node

_LOOPBACK = "127.0.0.1"


def run_head(cpus: int, dashboard_port: int | None, niceness: int) -> None:
    home = Path(os.environ["HOME"])
    if not is_offline_home(home):
        sys.exit(f"This module requires the private HOME of an EmbeddedRay; got HOME={home}.")
    os.nice(niceness)
    parent_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    addresses = start_head_node(
        home,
        num_cpus=cpus,
        num_gpus=0,
        include_dashboard=dashboard_port is not None,
        dashboard_host=_LOOPBACK,
        dashboard_port=None if dashboard_port is None else _find_free_port(dashboard_port),
        log_to_driver=False,
    )
    try:
        print(json.dumps(addresses), file=parent_pipe, flush=True)
        _wait_for_shutdown()
    finally:
        _kill_descendants()
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)


def _find_free_port(preferred_port: int) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_LOOPBACK, preferred_port))
        except OSError:
            probe.bind((_LOOPBACK, 0))
        return probe.getsockname()[1]


def _wait_for_shutdown() -> None:
    children = psutil.Process().children()
    essential_processes = [child for child in children if child.name() in ESSENTIAL_PROCESS_NAMES]
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        if any(process.status() == psutil.STATUS_ZOMBIE for process in essential_processes):
            return


def _kill_descendants() -> None:
    """The cluster has no persistent state, and `ray.shutdown` returns before its workers exit."""
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)


if __name__ == "__main__":
    run_head(**json.loads(sys.argv[1]))
