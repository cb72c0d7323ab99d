"""Start a run for each strategy, and kill it mid-round.

    python -m tests.methods.crash_runs DATA OUT BUDGET

Each run is a fork of this process, so that the libraries are imported once.
"""

import os
import signal
import sys
from pathlib import Path

from goant.runs.execution import execute_run
from goant.runs.preparation import create_run, resolve_settings
from goant.search.context import EvaluationContext
from goant.search.runtime import LocalRuntime
from goant.search.settings import METHODS, MODEL_METHODS

CRASH_ROUND = 5
# The method and objective of each strategy class.
STRATEGIES = {
    f"{method}-{objective}": {"method": method, "objective": objective}
    for objective, methods in (("model", MODEL_METHODS), ("yield", METHODS))
    for method in methods
}


class CrashingRuntime(LocalRuntime):
    """Kills the process after a round's proposals are recorded and before its results are."""

    round_count = 0

    def evaluate(self, formulas):
        self.round_count += 1
        if self.round_count == CRASH_ROUND:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().evaluate(formulas)


if __name__ == "__main__":
    data, output_directory, budget = sys.argv[1:]
    context = EvaluationContext(data, resolve_settings({}), threads=1)
    context.get_data_record()
    for name, values in STRATEGIES.items():
        settings = resolve_settings(values | {"budget": budget})
        directory = create_run(data, Path(output_directory, name), settings)
        if not (child := os.fork()):
            execute_run(directory, context, create_runtime=CrashingRuntime)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
