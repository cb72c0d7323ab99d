"""Test panels, with the inputs that break rolling computations: gaps, ties and extreme values."""

import numpy as np

from goant.formula.vocabulary import Vocabulary
from goant.market.panel import Panel


def build_test_panel(fields, members=None, groups=None):
    fields = {name: np.array(grid, np.float32, order="C") for name, grid in fields.items()}
    row_count, column_count = next(iter(fields.values())).shape
    return Panel(
        times=np.arange(row_count).astype("datetime64[D]").astype("datetime64[ns]"),
        symbols=tuple(f"S{column}" for column in range(column_count)),
        fields=fields,
        members=np.ones((row_count, column_count), bool) if members is None else members,
        vocabulary=Vocabulary({}),
        groups=groups or {},
    )


def slice_rows(panel, rows):
    groups = {name: codes[rows] for name, codes in panel.groups.items()}
    fields = {name: grid[rows] for name, grid in panel.fields.items()}
    return build_test_panel(fields, panel.members[rows], groups)


def build_edge_case_panel(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    shape = row_count, column_count
    is_changing = np.repeat(rng.random((row_count // 12 + 1, column_count)) < 0.7, 12, axis=0)[
        :row_count
    ]
    outlier_factors = np.where(rng.random(shape) < 0.03, 1e6, 1)
    fields = {
        "noise": rng.normal(size=shape),
        "price": 3000 + np.cumsum(rng.normal(size=shape) * is_changing, axis=0).round() / 100,
        "ties": rng.integers(-2, 3, shape) * 1.0,
        "volume": rng.lognormal(10, 1, shape) * outlier_factors,
        "huge": rng.uniform(-1, 1, shape) * 3e38,
        "tiny": rng.normal(size=shape) * 1e-30,
    }
    for grid in fields.values():
        grid[rng.random(shape) < 0.01] = np.nan
        grid[: row_count // 3, 1::5] = np.nan
    members = rng.random(shape) < 0.85
    members[2::17] = False
    return build_test_panel(
        fields, members, {"sector": rng.integers(-1, 4, shape).astype(np.int32)}
    )
