"""The default model's prediction in plain NumPy and pandas, for the Python export."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from goant.portfolio.standalone_operators import Grid, to_finite
from goant.portfolio.standalone_table import compute_standard_ranks


def build_model_result(
    keys: pd.DataFrame,
    factors: Iterable[tuple[str, Grid]],
    outputs: list[str],
    model: dict[str, Any],
    members: Grid,
) -> pd.DataFrame:
    """Return the factors named in `outputs`, and the model's score."""
    rows, columns = np.nonzero(members)[0], {}
    ranks = np.empty((len(model["inputs"]), len(rows)), np.int8)
    bins = np.empty(ranks.shape, np.uint8)
    for name, values in factors:
        if name in outputs:
            columns[name] = to_finite(values)[members]
        if name in model["inputs"]:
            k = model["inputs"].index(name)
            steps = np.rint(32 * compute_standard_ranks(values, members)[members]).clip(-127, 127)
            ranks[k] = np.nan_to_num(steps, nan=-128)
            bins[k] = np.searchsorted(
                np.array(model["edges"][k], np.float32), to_finite(values)[members]
            )
    has_value, linear = np.zeros(len(rows), bool), np.zeros(len(rows))
    for k, weight in enumerate(model["weights"]):
        has_value |= ranks[k] != -128
        linear += weight / 32 * fill_missing_input(k, ranks, bins, rows, model)
    boosted = np.zeros(len(rows), np.float32)
    for splits, leaf_values in model["trees"]:
        leaves = np.zeros(len(rows), np.uint8)
        for new_leaf, (leaf, k, limit) in enumerate(splits, 1):
            leaves[(leaves == leaf) & (bins[k] > limit)] = new_leaf
        boosted += np.array(leaf_values, np.float32)[leaves]
    parts = pd.DataFrame({"linear": linear, "boosted": boosted.astype(float)})
    centred = parts - parts.groupby(rows).transform("mean")
    parts = centred / np.sqrt((centred**2).groupby(rows).transform("mean")).clip(lower=1e-9)
    score = (1 - model["tree_share"]) * parts["linear"] + model["tree_share"] * parts["boosted"]
    return pd.concat([keys, pd.DataFrame({**columns, "score": score.where(has_value)})], axis=1)


def fill_missing_input(k: int, ranks: Grid, bins: Grid, rows: Grid, model: dict[str, Any]) -> Grid:
    """Return input k's ranks, filled from its surrogates, and set the bins of those ranks."""
    filled, is_missing = ranks[k].astype(np.int64), ranks[k] == -128
    missing = np.flatnonzero(is_missing)
    filled[missing] = 0
    for entry in reversed(model["surrogates"][k]):
        surrogate = ranks[abs(entry) - 1, missing].astype(np.int64)
        filled[missing] = np.where(surrogate == -128, filled[missing], np.sign(entry) * surrogate)
    counts = np.bincount((32 * rows + bins[k])[~is_missing], minlength=32 * (rows.max() + 1))
    cumulative = counts.reshape(-1, 32).cumsum(axis=1)[rows[missing]]
    totals = cumulative[:, -1]
    positions = ((2 * filled[missing] + 111) * totals // 222).clip(0, totals - 1)
    quantile_bins = (cumulative <= positions[:, None]).sum(axis=1)
    bins[k, missing] = np.where(totals, quantile_bins, len(model["edges"][k]) // 2)
    return filled
