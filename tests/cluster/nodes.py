"""A second offline node for an embedded Ray cluster, and process helpers."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from goant.cluster.ray_internals import prepare_offline_home


def kill_process_tree(process):
    for member in [*process.children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def filter_running_processes(processes):
    """Return the processes that exist and are not zombies."""
    running_processes = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running_processes.append(process)
    return running_processes


def find_actor_processes(class_name, root):
    """Return the descendants of `root` that host an actor of class `class_name`."""
    actor_processes = []
    for process in filter_running_processes(root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).strip().partition(".")[0] == f"ray::{class_name}":
                actor_processes.append(process)
    return actor_processes


@contextmanager
def start_worker_node(address, cpus, memory_bytes=0):
    """Requires an enclosing `connect("local")`, which exports the cluster's token."""
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-P", __file__, address, str(cpus), str(memory_bytes)]
        environment = os.environ | prepare_offline_home(Path(home))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as node:
            assert node.stdout.readline() == b"joined\n"
            process = psutil.Process(node.pid)
            try:
                yield process
            finally:
                kill_process_tree(process)


if __name__ == "__main__":
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    parameters = RayParams(
        gcs_address=sys.argv[1],
        num_cpus=int(sys.argv[2]),
        num_gpus=0,
        memory=int(sys.argv[3]) or None,
        object_store_memory=200 << 20,
        node_manager_port=0,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        include_log_monitor=False,
    )
    Node(parameters, head=False)
    print("joined", flush=True)
    sys.stdin.read()
