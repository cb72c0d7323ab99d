"""From a long table to factors and a score, in plain NumPy and pandas, for the Python export."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from goant.portfolio.standalone_operators import Grid, mask_members, rank, to_finite, ts_pct


def normalize_heading(heading: object) -> str:
    return "".join(filter(str.isalnum, str(heading).lower()))


def match_columns(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Add each absent column of `names`, or of a bar, that differs only in case or punctuation."""
    bar_names = "date time symbol open close volume amount vwap adj_factor half_spread"
    aliases = {}
    for name in dict.fromkeys([*bar_names.split(), *names]):
        matches = [c for c in table if normalize_heading(c) == normalize_heading(name)]
        if name not in table and len(matches) > 1:
            raise ValueError(f"The columns {matches} all match {name!r}. Keep one of them.")
        if name not in table and matches:
            aliases[name] = table[matches[0]]
    return table.assign(**aliases)


def select_bars(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return the rows that are bars, with a parsed `date`. The table must have `columns`."""
    table = table.rename(columns={} if "date" in table else {"time": "date"})
    required = dict.fromkeys(["date", "symbol", "close", *columns])
    if missing := [name for name in required if name not in table and name != "returns"]:
        raise ValueError(f"The table lacks {missing}. `goant check --write` makes a valid one.")
    is_bar = table["close"] > 0
    if "volume" in table and "half_spread" not in table and (table["volume"] > 0).any():
        is_bar &= ~(table["volume"] <= 0)  # A row without trades is a gap, unless it has quotes.
    dates = table["date"][is_bar]
    dates = pd.to_datetime(dates.astype(str) if dates.dtype.kind in "iu" else dates)
    return table[is_bar].assign(date=dates.array)


def pivot_table(
    table: pd.DataFrame,
    fields: dict[str, float],
    groups: list[str],
    universe: str | None,
    has_raw_prices: bool,
) -> tuple[pd.DataFrame, dict[str, Grid], Grid]:
    """Return the members' keys, a (times, symbols) array per column, and the membership mask.

    `fields` gives the power of adj_factor by which each field is multiplied. With
    `has_raw_prices`, the table must have that column.
    """
    required = [*fields, *groups, *([universe] if universe else [])]
    table = match_columns(table, required)
    if "vwap" not in table and {"amount", "volume"} <= set(table):
        table = table.assign(vwap=table["amount"] / table["volume"])
    required += ["adj_factor"] if has_raw_prices else []
    table = select_bars(table, required)
    row, times = pd.factorize(table["date"], sort=True)
    column, symbols = pd.factorize(table["symbol"].astype(str), sort=True)
    if pd.Index(row * len(symbols) + column).has_duplicates:
        raise ValueError("The table has more than one row for a date and symbol.")

    def to_grid(values: pd.Series, fill_value: float, dtype: type) -> Grid:
        grid: Grid = np.full((len(times), len(symbols)), fill_value, dtype)
        grid[row, column] = pd.Series(values).to_numpy(dtype, na_value=fill_value)
        return grid

    factor = np.ones((1, 1), np.float32)
    if "adj_factor" in table:
        factors = to_grid(table["adj_factor"].where(table["adj_factor"] > 0), np.nan, np.float32)
        factor = pd.DataFrame(factors).ffill().bfill().fillna(1).to_numpy()
    data = {name: to_grid(pd.factorize(table[name])[0], -1, np.int32) for name in groups}
    for name, exponent in fields.items():
        if name != "returns":
            x = to_grid(table[name], np.nan, np.float32)
            data[name] = to_finite(x * factor**exponent if exponent >= 0 else x / factor**-exponent)
    previous = np.vstack([np.full(len(symbols), np.nan, np.float32), data["close"][:-1]])
    data["returns"] = to_finite((data["close"] - previous) / previous)
    members = to_grid(table[universe] if universe else table["close"], 0, np.float32) > 0
    rows, columns = np.nonzero(members)
    return pd.DataFrame({"date": times[rows], "symbol": symbols[columns]}), data, members


def compute_normal_scores(x: Grid, members: Grid) -> Grid:
    """Transform each date's ranks to an approximately normal distribution."""
    ranks = mask_members(rank(x, members), members)
    centred = 2 * ranks.sub(ranks.mean(axis=1), axis=0).to_numpy()
    return centred / (1 - 0.97 * centred**2) ** 0.25


def normalize_exposure(x: Grid, members: Grid) -> Grid:
    """Return normal scores, with 0 for a member without a value."""
    return np.nan_to_num(compute_normal_scores(x, members))


def neutralize_signal(x: Grid, exposures: list[Grid], groups: list[Grid], members: Grid) -> Grid:
    """Return each date's least-squares residual of normal scores on exposures and groups."""
    scores = compute_normal_scores(x, members)
    for t, has_value in enumerate(~np.isnan(scores)):
        if has_value.any():
            design = [np.ones(has_value.sum()), *(exposure[t, has_value] for exposure in exposures)]
            for codes in groups:
                design += [codes[t, has_value] == code for code in np.unique(codes[t, has_value])]
            matrix = np.column_stack(design).astype(float)
            scores[t, has_value] -= matrix @ np.linalg.lstsq(matrix, scores[t, has_value], 1e-6)[0]
    # Rounding makes a fully explained signal tie at 0 instead of being noise.
    return to_finite(np.rint(scores * 2**12) / 2**12)


def compute_standard_ranks(x: Grid, members: Grid) -> Grid:
    """Return each date's ranks with mean 0 and variance 1, or all 0 if they tie."""
    ranks = mask_members(x, members).rank(axis=1)
    centred = ranks.sub(ranks.mean(axis=1), axis=0)
    return to_finite(centred.div(centred.std(axis=1, ddof=0).replace(0, 1), axis=0))


def compute_market_states(
    close: Grid, trends: list[tuple[int, float, float]], members: Grid
) -> Grid:
    """Return per date a 1, then the members' standardized mean return over each trend's bars."""
    states = [np.ones(len(close))]
    for bars, mean, std in trends:
        returns = mask_members(ts_pct(close, bars), members).astype(float).mean(axis=1)
        states.append(((returns - mean) / std).clip(-2, 2).fillna(0))
    return np.column_stack(states)


def build_result(
    keys: pd.DataFrame,
    factors: Iterable[tuple[str, Grid]],
    weights: dict[str, tuple[float, ...]],
    states: Grid,
    members: Grid,
) -> pd.DataFrame:
    """Return each factor, and the weighted sum of their standardized ranks. A gap adds 0."""
    columns, score = {}, pd.Series(np.nan, keys.index)
    for name, values in factors:
        columns[name] = to_finite(values)[members]
        if name in weights:
            weighted = compute_standard_ranks(values, members) * (states @ weights[name])[:, None]
            score = score.add(pd.Series(weighted[members]), fill_value=0)
    return pd.concat([keys, pd.DataFrame({**columns, "score": score})], axis=1)


def read_table(path: Path) -> pd.DataFrame:
    """Read Parquet or CSV. Symbols stay text, so that they keep their leading zeros."""
    if path.suffix.lower() == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, dtype=dict.fromkeys(["symbol", "Symbol", "SYMBOL"], str))


def run_script(compute: Callable, script: str, *arguments: str) -> None:
    """Read the tables and write VALUES atomically. Exit if that would overwrite an input."""
    has_intraday = "intraday" in compute.__annotations__
    if len(arguments) != 2 + has_intraday:
        names = "BARS INTRADAY VALUES" if has_intraday else "BARS VALUES"
        sys.exit(f"Usage: python {script} {names}, each a .parquet or .csv file.")
    *sources, target = (Path(argument).expanduser() for argument in arguments)
    try:
        # A Parquet source may be a directory.
        inputs = [Path(script), *sources, *(path for s in sources for path in s.rglob("*"))]
        if target.exists() and (not target.is_file() or any(map(target.samefile, inputs))):
            sys.exit(f"VALUES={target} is an input or not a regular file. Choose another path.")
        values = compute(*map(read_table, sources))
        with TemporaryDirectory(dir=target.resolve().parent) as directory:
            temporary_path = Path(directory, target.name)
            if target.suffix.lower() == ".parquet":
                values.to_parquet(temporary_path)
            else:
                # Spreadsheets read a cell that starts with an apostrophe as text.
                symbols = values["symbol"].str.replace(r"^(?=[-=+@\t\r])", "'", regex=True)
                values.assign(symbol=symbols).to_csv(temporary_path, index=False)
            temporary_path.replace(target.resolve())
    except (OSError, ValueError) as error:
        sys.exit(f"{script}: {error}")
