"""A Ray cluster as the `Backend` of searches and jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.autoscaler.sdk import request_resources

from goant.cluster.connection import Cluster, connect
from goant.cluster.job_worker import RayWorker
from goant.cluster.objects import RayObject
from goant.cluster.runtime import RayRuntime
from goant.evaluation.evaluator import Evaluator
from goant.runs.jobs.backends import Backend, HostedObject, Node, Worker
from goant.runs.jobs.tasks import ContextSpec
from goant.runs.sharding.evaluator import ShardedEvaluator
from goant.search.runtime import Runtime


@dataclass(frozen=True)
class RayBackend(Backend):
    """The attributes other than `is_embedded` are those of `RayRuntime`."""

    cluster: Cluster
    run_name: str
    is_embedded: bool
    worker_index: int = 0

    def create_runtime(self, evaluator: Evaluator, threads: int) -> Runtime:
        if isinstance(evaluator, ShardedEvaluator):  # It calls the cluster itself.
            return super().create_runtime(evaluator, threads)
        max_evaluators = min(threads, self.cluster.cpus or threads) if self.is_embedded else None
        return RayRuntime(
            self.cluster,
            evaluator,
            self.run_name,
            max_evaluators=max_evaluators,
            worker_index=self.worker_index,
        )

    def list_nodes(self, threads: int | None = None) -> list[Node]:
        nodes = []
        for node in ray.nodes():
            resources = node["Resources"]
            if node["Alive"] and (cpus := int(resources.get("CPU", 0))):
                cpus = min(cpus, threads or cpus) if self.is_embedded else cpus
                nodes.append(Node(node["NodeID"], cpus, int(resources.get("memory", 0))))
        return nodes

    def request_cpus(self, count: int) -> None:
        if not self.is_embedded:
            request_resources(num_cpus=count)

    def start_worker(
        self, node: Node, spec: ContextSpec, threads: int, memory_bytes: int
    ) -> Worker:
        return RayWorker(node, spec, threads, memory_bytes)

    def host_object(
        self, node: Node, factory: Callable[[], Any], threads: int, memory_bytes: int
    ) -> HostedObject:
        return RayObject(node, factory, threads, memory_bytes)


@contextmanager
def open_ray_backend(address: str, run_name: str) -> Iterator[RayBackend]:
    """Connect to `address` for the duration of the block."""
    with connect(address) as cluster:
        yield RayBackend(cluster, run_name, is_embedded=cluster.cpus is not None)
