"""Jobs in local worker processes give the results of a sequential run, whatever interrupts them."""

import os
import shutil
import signal
from dataclasses import dataclass, field

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant import api
from goant.errors import DataError, RunError
from goant.runs.execution import CancelledError
from goant.runs.jobs import executor, planning
from goant.runs.jobs.backends import Backend, Node, WorkerLostError
from goant.search.settings import RunSettings
from tests.markets import get_small_context

STEPS = {"test_from": "2016-02-01", "step": "3m", "budget": 40}


@pytest.fixture
def always_parallel(monkeypatch):
    monkeypatch.setattr(planning, "MIN_PARALLEL_SECONDS", 0)


def list_workers():
    children = psutil.Process().children()
    return [child for child in children if "goant.runs.jobs.child" in child.cmdline()]


@given(st.lists(st.tuples(st.integers(1, 8), st.integers(0, 20)), max_size=5), st.integers(0, 30))
def test_plan_fills_nodes_within_their_cpus_and_memory(sizes, job_count):
    nodes = [Node(str(index), *size) for index, size in enumerate(sizes)]
    limits = {node: min(node.cpus, node.memory_bytes // 3) for node in nodes}
    plan = planning.plan_workers(nodes, job_count, 3)
    assert all(plan[node] <= limit for node, limit in limits.items())
    assert plan.total() == min(job_count, sum(limits.values()))


def test_cancelled_step_is_not_scored_and_parallel_resume_survives_a_killed_worker(
    market_file, tmp_path, always_parallel
):
    def cancel_run(progress):
        if progress.step:
            raise CancelledError

    def kill_worker(progress):
        if not worker_counts:
            worker_counts.append(len(workers := list_workers()))
            os.kill(workers[0].pid, signal.SIGKILL)

    expected, worker_counts = api.walk_forward(market_file, tmp_path / "a", threads=1, **STEPS), []
    run = api.walk_forward(market_file, tmp_path / "b", threads=1, on_progress=cancel_run, **STEPS)
    assert (run.status, list(run.steps["status"])) == ("cancelled", ["cancelled", "queued"])
    assert not list(run.path.glob("steps/*/*.parquet"))
    api.resume(run, threads=2, on_progress=kill_worker)
    assert (worker_counts, list_workers()) == ([2], [])
    assert run.result == expected.result
    assert run.scores.equals(expected.scores)


def test_interrupted_permutation_test_repeats_no_search(market_file, tmp_path, monkeypatch):
    def interrupt_test(completed_count):
        raise KeyboardInterrupt

    run = api.mine(market_file, tmp_path / "run", budget=10, method="random", threads=1)
    expected = api.luck(shutil.copytree(run.path, tmp_path / "copy"), repeats=2, threads=1)
    with pytest.raises(KeyboardInterrupt):
        api.luck(run, repeats=2, threads=1, on_progress=interrupt_test)
    completed_counts = []
    assert api.luck(run, repeats=2, threads=1, on_progress=completed_counts.append) == expected
    assert completed_counts == [2]


class FailingCluster(Backend):
    """Its workers raise `error`, and it loses its node with them if `loses_node` is set."""

    def __init__(self, error, *, loses_node=False):
        self.nodes, self.error, self.loses_node = [Node("node", 2, 2**40)], error, loses_node

    def list_nodes(self, threads=None):
        return self.nodes

    def start_worker(self, *_):
        return FailingWorker(self)


@dataclass(eq=False)
class FailingWorker:
    cluster: FailingCluster

    def run_task(self, *_):
        self.cluster.nodes = [] if self.cluster.loses_node else self.cluster.nodes
        raise self.cluster.error

    def close(self):
        pass


@dataclass
class ProcessIdJob:
    settings: RunSettings = field(default_factory=RunSettings)

    def complete(self, run_task):
        return run_task(lambda workspace: os.getpid())


def execute_on(cluster):
    results = {}
    executor.execute_jobs([ProcessIdJob()] * 3, get_small_context(), cluster, results.__setitem__)
    return results


def test_jobs_finish_in_the_calling_process_after_every_node_is_lost(always_parallel):
    results = execute_on(FailingCluster(WorkerLostError(), loses_node=True))
    assert results == dict.fromkeys(range(3), os.getpid())


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [(WorkerLostError("killed"), RunError, "4 workers died"), (DataError("No."), DataError, "No")],
)
def test_repeated_loss_or_error_stops_all_jobs(always_parallel, error, expected_type, message):
    with pytest.raises(expected_type, match=message):
        execute_on(FailingCluster(error))
