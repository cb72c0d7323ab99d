"""Holdout rows do not affect the findings and counts that describe the development window."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.errors import DataError
from goant.market.books.simulator import simulate_book
from tests.market.bars import PRICE_FIELDS, add_split, load_test_market, make_bars

HOLDOUT_FROM = "2021-05-10"
CALENDAR_KEYS = {"symbols", "dates", "bars", "rows", "last_date"}
BARS = make_bars(days=120, names=[f"Fund {number}" for number in range(10)])
VALUE_COLUMNS = [*PRICE_FIELDS, "volume", "amount"]


def describe_development(market):
    summary = market.audit.model_dump(exclude=CALENDAR_KEYS)
    return summary, market.warnings, market.get_search_problems()


def corrupt_rows(bars, rng):
    """Return `bars` in random order, with a random subset of the defects that the audit finds."""
    bars = bars.copy()
    symbols = bars.symbol.unique()
    for _ in range(rng.integers(12)):
        indices = bars.index[bars.symbol == rng.choice(symbols)][rng.integers(15) :][:8]
        match rng.integers(7):
            case 0:
                bars.loc[indices, PRICE_FIELDS] *= rng.choice([0.5, 1.8, -1])
            case 1:
                bars.loc[indices, rng.choice(VALUE_COLUMNS)] *= rng.choice([0, np.nan, 3, 100])
            case 2 if len(indices):
                bars.loc[indices, VALUE_COLUMNS] = bars.loc[indices[0], VALUE_COLUMNS].to_numpy(
                    float
                )
            case 3:
                bars.loc[indices, "symbol"] = rng.choice(["", "FUND 1", "NEW"])
            case 4:
                bars = bars.drop(index=indices)
            case 5:
                bars.loc[indices[:1], "date"] += pd.offsets.Week(weekday=5)
            case _:
                bars.loc[indices, "amount"] = np.nan
    duplicates = bars.sample(rng.integers(3), random_state=rng)
    duplicates["close"] *= rng.choice([1, 2])
    return pd.concat([bars, duplicates]).sample(frac=1, random_state=rng)


@given(st.integers(0, 10_000), st.booleans())
def test_corrupting_holdout_rows_does_not_change_development_audit(seed, has_factor):
    rng = np.random.default_rng(seed)
    bars = add_split(BARS, "Fund 2", 30) if has_factor else BARS
    development = corrupt_rows(bars[bars.date < HOLDOUT_FROM], rng)
    holdout = bars[bars.date >= HOLDOUT_FROM]
    original, corrupted = (
        load_test_market(pd.concat(parts, ignore_index=True), holdout_from=HOLDOUT_FROM)
        for parts in ([development, holdout], [corrupt_rows(holdout, rng), development])
    )
    assert describe_development(corrupted) == describe_development(original)
    assert all(finding.window == "holdout" for finding in corrupted.holdout_findings)


def test_holdout_defects_are_reported_only_as_holdout_findings():
    bars = BARS.copy()
    bars.loc[100:119, [*PRICE_FIELDS, "amount"]] *= 1.78
    bars.loc[220:226, VALUE_COLUMNS] = bars.loc[220, VALUE_COLUMNS].to_numpy(float)
    bars.loc[350, "volume"] = 0
    market = load_test_market(bars)
    assert (market.warnings, market.audit.set_aside) == ([], {})
    messages = {finding.kind: finding.message for finding in market.holdout_findings}
    assert "Fund 0 on 2021-05-24" in messages["jumps"]
    assert "Fund 1" in messages["stale_prices"]
    assert market.holdout_set_aside == {"zero volume": 1}


def test_adjustment_of_holdout_only_symbol_is_not_a_development_conversion():
    bars = BARS.assign(adj_factor=1.0, adj_close=BARS.close)
    listing = bars[bars.date >= HOLDOUT_FROM][:20].assign(symbol="NEW", adj_factor=np.nan)
    market = load_test_market(pd.concat([bars, listing]), holdout_from=HOLDOUT_FROM)
    assert market.audit.conversions == ()


def test_side_table_conflict_in_holdout_blocks_only_the_holdout(tmp_path):
    path = tmp_path / "caps.csv"
    path.write_text("symbol,date,cap\nFund 1,2021-06-01,1\nFund 1,2021-06-01,2\n")
    market = load_test_market(BARS, joins=[path])
    assert market.warnings == market.get_problems("development") == []
    assert "Fund 1 on 2021-06-01" in market.get_problems("holdout")[0]


def test_error_for_unusable_development_rows_omits_holdout_findings():
    bars = BARS.assign(close=BARS.close.where(BARS.date >= HOLDOUT_FROM))
    bars.loc[110, "close"] = -1
    with pytest.raises(DataError, match="no development data"):
        load_test_market(bars, holdout_from=HOLDOUT_FROM)


def test_corrupting_holdout_snapshots_does_not_change_development_audit():
    book = simulate_book(symbols=3, days=4)
    original = load_test_market(book, bar="5min")
    is_holdout = book.time >= str(original.holdout_from)
    is_corrupt = is_holdout & (book.index % 2 == 0)
    book.loc[is_corrupt, "time"] = book.time.dt.normalize() + pd.Timedelta(hours=22)
    corrupted = load_test_market(book[:-50], bar="5min", market="cn")
    original = load_test_market(simulate_book(symbols=3, days=4), bar="5min", market="cn")
    assert describe_development(corrupted) == describe_development(original)
    assert "book" in {finding.kind for finding in corrupted.holdout_findings}
