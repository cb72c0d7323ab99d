"""Prometheus metrics. Run metrics are read from the journals, so they survive a restart."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from goant.api.serving import Status
from goant.errors import RunError
from goant.server.control import ControlPlane
from goant.server.errors import RequestError

_MAX_ENDED_RUNS = 10  # Bounds the number of time series.
_RUN_METRICS = (
    (CounterMetricFamily, "evaluations", "spent", "Evaluations spent."),
    (GaugeMetricFamily, "budget", "budget", "The evaluation budget."),
    (GaugeMetricFamily, "coverage", "coverage", "Cells that reach the quality floor."),
    (GaugeMetricFamily, "yield", "yield", "The locked factors' scores above the floor."),
    (GaugeMetricFamily, "factors", "locked", "Locked factors."),
    (CounterMetricFamily, "queen_decisions", "decisions", "Decisions requested from the Queen."),
    (CounterMetricFamily, "queen_fallbacks", "fallbacks", "Decisions that fell back to UCB."),
)


class RunMetricsCollector(Collector):
    def __init__(self, control: ControlPlane) -> None:
        self._control = control

    def collect(self) -> Iterator[Metric]:
        control = self._control
        runs = control.list_run_summaries()
        status_counts = Counter(run.status for run in runs)
        run_gauge = GaugeMetricFamily("goant_runs", "Runs by status.", labels=["status"])
        for status in Status:
            run_gauge.add_metric([status.value], status_counts[status])
        yield run_gauge
        is_ready = control.scheduler.is_ready
        yield GaugeMetricFamily("goant_ray_ready", "1 if connected to Ray.", is_ready)

        running_runs = [run for run in runs if run.status is Status.RUNNING]
        ended_runs = [run for run in runs if run.spent and run.status is not Status.RUNNING]
        details = []
        for run in running_runs + ended_runs[:_MAX_ENDED_RUNS]:
            with suppress(RunError, RequestError):  # The run was deleted concurrently.
                detail = control.get_run_detail(control.runs.get_directory(run.id))
                details.append(detail["queen"] | detail)
        for family_type, name, key, description in _RUN_METRICS:
            family = family_type(f"goant_{name}", description, labels=["run"])
            for detail in details:
                family.add_metric([detail["id"]], detail[key])
            yield family
        allocation = CounterMetricFamily(
            "goant_allocation", "Evaluations per island.", labels=["run", "island"]
        )
        for detail in details:
            for island, trial_count in detail["allocation"].items():
                allocation.add_metric([detail["id"], island], trial_count)
        yield allocation


def create_registry(control: ControlPlane) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(RunMetricsCollector(control))
    ProcessCollector(registry=registry)
    return registry
