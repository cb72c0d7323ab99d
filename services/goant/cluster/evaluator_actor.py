"""The actor that scores formulas for any run, and caches the evaluators of recent runs."""

import gc
import hashlib
import io
import os
import pickle
import threading
import time
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, Self

import ray

from goant.cluster.codec import encode_message
from goant.engine.intraday.reductions import get_reduction_cache
from goant.evaluation.evaluator import Evaluator as LocalEvaluator
from goant.evaluation.settings import ScoringSettings
from goant.formula.tree import Formula
from goant.market.panel import Panel

_IDLE_TIMEOUT_SECONDS = 300
_EVICTION_AGE_SECONDS = 10
_LOG_INTERVAL_SECONDS = 30


@dataclass(frozen=True)
class EvaluatorSpec:
    """A pickled evaluator without its panel. Specs with equal keys give equal scores."""

    key: str
    payload: bytes

    @classmethod
    def from_evaluator(cls, evaluator: LocalEvaluator) -> Self:
        class SpecPickler(pickle.Pickler):
            def persistent_id(self, value: object) -> str | None:
                return evaluator.panel.content_hash if value is evaluator.panel else None

            def reducer_override(self, value: object) -> Any:
                # Runs that differ only in their search settings share an evaluator.
                if not isinstance(value, ScoringSettings):
                    return NotImplemented
                scoring_values = value.model_dump(include=set(ScoringSettings.model_fields))
                return partial(ScoringSettings.model_construct, **scoring_values), ()

        buffer = io.BytesIO()
        pickler = SpecPickler(buffer)
        pickler.fast = True  # Without the memo, equal arguments give equal bytes.
        pickler.dump(evaluator)
        return cls(hashlib.sha256(buffer.getvalue()).hexdigest(), buffer.getvalue())

    def build_evaluator(self, panel: Panel) -> LocalEvaluator:
        class SpecUnpickler(pickle.Unpickler):
            def persistent_load(self, content_hash: Any) -> Panel:
                return panel

        return SpecUnpickler(io.BytesIO(self.payload)).load()


def _decode_batch(message: bytes, panel: Panel) -> list[Formula]:
    """Return the formulas, and cache the values of their intraday reducers."""
    formulas, reductions = pickle.loads(message)
    if panel.intraday_data:
        get_reduction_cache(panel.intraday_data).store_grids(reductions)
    return formulas


@ray.remote(num_cpus=1, enable_task_events=False)
class Evaluator:
    """Its standard output is its log in the Ray dashboard. It exits when idle, to free its CPU."""

    def __init__(self) -> None:
        gc.freeze()
        self._cache: dict[str, tuple[LocalEvaluator, float]] = {}
        self._lock = threading.Lock()
        self._last_use_time = self._last_log_time = time.monotonic()
        self._scored_count = 0
        threading.Thread(target=self._exit_when_idle, daemon=True).start()

    def get_version(self) -> str:
        return version("goant")

    def evaluate_batch(self, key: str, message: bytes) -> bytes | None:
        """Score the encoded formulas, or return None if no evaluator is cached for `key`."""
        with self._lock:
            if key not in self._cache:
                return None
            evaluator, _ = self._cache[key]
            evaluations = evaluator.evaluate_many(
                _decode_batch(message, evaluator.panel), orient=True, threads=1
            )
            self._cache_evaluator(key, evaluator)
            self._scored_count += len(evaluations)
            if self._last_use_time - self._last_log_time > _LOG_INTERVAL_SECONDS:
                self._last_log_time = self._last_use_time
                print(f"Scored {self._scored_count:,} formulas", flush=True)
            return encode_message(evaluations)

    def load_and_evaluate(
        self, run_name: str, spec: EvaluatorSpec, panel: Panel, message: bytes
    ) -> bytes | None:
        """Build the evaluator on the node's shared copy of the panel, and score a first batch."""
        with self._lock:
            if spec.key not in self._cache:
                cutoff = time.monotonic() - _EVICTION_AGE_SECONDS
                self._cache = {key: item for key, item in self._cache.items() if item[1] >= cutoff}
                bars, symbols = panel.shape
                print(f"Loading {bars:,} bars x {symbols:,} symbols for run {run_name}", flush=True)
                _decode_batch(message, panel)  # The library may need its reductions.
                self._cache_evaluator(spec.key, spec.build_evaluator(panel))
        return self.evaluate_batch(spec.key, message)

    def _cache_evaluator(self, key: str, evaluator: LocalEvaluator) -> None:
        self._last_use_time = time.monotonic()
        self._cache[key] = evaluator, self._last_use_time

    def _exit_when_idle(self) -> None:
        while True:
            time.sleep(_IDLE_TIMEOUT_SECONDS / 10)
            with self._lock:
                if time.monotonic() - self._last_use_time > _IDLE_TIMEOUT_SECONDS:
                    print(f"Exiting after {_IDLE_TIMEOUT_SECONDS} idle seconds", flush=True)
                    os._exit(0)
