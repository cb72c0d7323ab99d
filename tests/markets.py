"""Small simulated markets and helpers that the tests of several packages share."""

import os
import subprocess
import sys
from functools import cache

from goant.market.simulator import simulate_market
from goant.methods import registry
from goant.runs.preparation import resolve_settings
from goant.search.context import EvaluationContext

GOANT_COMMAND = (sys.executable, "-m", "goant.cli")


@cache
def get_small_market():
    """Return a shared table, which callers must not modify."""
    return simulate_market(symbols=60, days=480, seed=1, strength=0.08)


@cache
def get_small_context():
    return EvaluationContext(get_small_market(), resolve_settings({}), threads=1)


def search_in_memory(context=None, **settings):
    """Run a whole search and return its journal."""
    context = context or get_small_context()
    calibration = context.get_data_record().calibration
    return registry.search_in_memory(context.development, calibration, resolve_settings(settings))


def run_goant(*arguments, cwd=None, **environment):
    """Run the command line in a subprocess."""
    return subprocess.run(
        [*GOANT_COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        check=False,
    )
