from dataclasses import astuple
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.errors import DataError
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from tests.evaluation.bounds import sample_boundary_settings
from tests.evaluation.panels import build_irregular_panel, build_test_panel, create_evaluator


@cache
def get_panel(kind):
    if kind != "book":
        # Long enough for the maximum horizon and entry lag.
        rng = np.random.default_rng(0)
        opens, volume, signal = rng.lognormal(3, 0.02, (3, 3200, 9))
        return build_test_panel(opens, market=kind, volume=volume, signal=signal)
    levels = {"cost1": 1e-4, "value1": 1e3, "cost2": 3e-4, "value2": 1e9}
    trading = {
        f"{side}_{name}": np.full((200, 9), value)
        for side in ("ask", "bid")
        for name, value in levels.items()
    }
    return build_irregular_panel(200, 9, bars_per_day=20, trading=trading)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["plain", "cn", "book"])
@given(
    settings=sample_boundary_settings(
        ScoringSettings, "horizon", "entry_lag", "admission", "capital", "max_turnover"
    ),
    entry_price=st.sampled_from(["open", "close"]),
)
def test_metrics_are_finite_at_scoring_setting_bounds(kind, settings, entry_price):
    arguments = settings | {"entry_price": entry_price}
    if kind == "book" and max(settings.get("horizon", 1), settings.get("entry_lag", 1)) >= 20:
        with pytest.raises(DataError, match="bars in a day"):
            create_evaluator(get_panel(kind), **arguments)
        return
    evaluation = create_evaluator(get_panel(kind), **arguments).evaluate(parse("signal"))
    assert np.isfinite([*astuple(evaluation.metrics), *evaluation.descriptor]).all()
