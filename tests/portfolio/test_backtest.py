import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.errors import DataError
from goant.evaluation.costs import compute_slippage, estimate_liquidity
from goant.evaluation.settings import ScoringSettings
from goant.market.rules import compute_price_limits
from goant.models.walk_forward import truncate_panel
from goant.portfolio.backtest import backtest_scores
from goant.portfolio.benchmark import Index
from goant.portfolio.performance import COST_COLUMNS
from goant.portfolio.selection import select_holdings
from goant.portfolio.settings import BacktestSettings
from tests.evaluation.bounds import sample_boundary_settings
from tests.portfolio.panels import build_raw_panel, simulate_irregular_market

NAN = float("nan")


def build_scores(panel, columns):
    """Return scores that select one column on each bar, or none."""
    scores = np.full(panel.shape, NAN, np.float32)
    for row, column in enumerate(columns):
        if column is not None:
            scores[row, column] = 1
    return scores


def run_backtest(panel, scores, benchmark=None, scoring=None, **overrides):
    defaults = {"top": 1, "rebalance": 1, "capital": 100_000, "fund_sizes": (1e6,), "phases": 1}
    scoring = ScoringSettings(horizon=1, **scoring or {})
    scores = scores if isinstance(scores, np.ndarray) else build_scores(panel, scores)
    settings = BacktestSettings(**defaults | overrides)
    return backtest_scores(panel, scores, scoring, settings, benchmark=benchmark)


def list_entries(result, *columns):
    return list(result.ledger[list(columns)].itertuples(index=False, name=None))


def test_ledger_matches_manual_calculation():
    panel = build_raw_panel(
        close=[[10, 20], [10.5, 20], [11, 21], [11, 22]],
        opens=[[10, 20], [10.2, 20], [10.6, 20], [11, 21.5]],
        half_spread=np.full((4, 2), 0.001),
    )
    result = run_backtest(panel, [0, 0, 1])
    # 100,000 at the last close of 10 buys 9,900 shares with their costs, and at 10.20, 9,700.
    bought = 9_700 * 10.2
    cash = 100_000 - bought * (1 + 0.00025 + 0.00002 + 0.001)
    # The switch: equity at the close of 11, over the close of 21, is 5,125 shares, so 5,100.
    sold = 9_700 * 11.0
    after_sale = cash + sold * (1 - 0.00025 - 0.00002 - 0.001 - 0.001)
    rebought = 4_900 * 21.5
    final_cash = after_sale - rebought * (1 + 0.00025 + 0.00002 + 0.001)
    assert list_entries(result, "symbol", "kind", "ordered", "shares", "price", "reason") == [
        ("600000.SH", "buy", 9_900, 9_700, 10.2, "cash"),
        ("600000.SH", "sell", 9_700, -9_700, 11.0, ""),
        ("600001.SH", "buy", 5_100, 4_900, 21.5, "cash"),
    ]
    assert result.ledger["tax"].tolist() == pytest.approx([0, 106.70, 0])
    assert result.ledger["fees"].tolist() == pytest.approx([26.7138, 28.809, 28.4445])
    assert result.ledger["spread"].tolist() == pytest.approx([98.94, 106.70, 105.35])
    assert result.daily["cash"].tolist() == pytest.approx([cash, cash, final_cash], abs=1e-4)
    equity = [cash + 9_700 * 10.5, cash + 9_700 * 11, final_cash + 4_900 * 22]
    assert result.daily["equity"].tolist() == pytest.approx(equity, abs=1e-4)
    assert result.years["return"][0] == pytest.approx(equity[-1] / 100_000 - 1)
    assert result.daily["benchmark"].tolist() == pytest.approx(
        [0.025, 0.5 / 21 + 0.025, 0.5 / 21], rel=1e-4
    )


def test_selecting_only_locked_limit_up_stocks_earns_nothing():
    rng = np.random.default_rng(0)
    is_locked = rng.random((60, 8)) < 0.2
    is_locked[0] = False
    close = np.full(is_locked.shape, 10.0)
    for row in range(1, len(close)):
        close[row] = np.where(is_locked[row], close[row - 1] * 1.1 + 1e-9, close[row - 1]).round(2)
    foresight = np.where(np.roll(is_locked, -1, axis=0), 1, NAN).astype(np.float32)
    result = run_backtest(build_raw_panel(close, locked=is_locked), foresight, top=3)
    assert set(result.ledger["reason"]) == {"limit_up"}
    assert set(result.daily["equity"]) == {100_000}
    assert result.metrics["gross"] > 0.5
    assert result.metrics["blocked"] == pytest.approx(result.metrics["gross"])


@pytest.mark.parametrize(
    ("price", "locked", "buy", "sell"),
    [
        (11.0, False, "limit_up", ""),
        (10.99, False, "", ""),
        (9.0, False, "", "limit_down"),
        (10.5, True, "limit_up", ""),  # an ST stock that the data does not flag
        (NAN, False, "suspended", "suspended"),
    ],
)
def test_price_limit_blocks_one_side_and_suspension_blocks_both(price, locked, buy, sell):
    close, locks = [[10], [10], [price], [price]], [[False], [False], [locked], [False]]
    panel = build_raw_panel(close, locked=locks, adj_factor=np.full((4, 1), 7.3))
    for columns, kind, expected in (([None, 0], "buy", buy), ([0, None], "sell", sell)):
        order = run_backtest(panel, columns).ledger.query(f"kind == {kind!r}").iloc[0]
        assert order["reason"].removeprefix("cash") == expected
        assert (order["shares"] == 0) == bool(expected)


def test_blocked_sale_is_retried_before_next_rebalance():
    panel = build_raw_panel([[10], [10], [10], [10], [9], [8.1], [8], [8]])
    result = run_backtest(panel, [0], rebalance=3)
    assert list_entries(result, "kind", "price", "reason")[1:] == [
        ("sell", 9, "limit_down"),
        ("sell", 8, ""),
    ]


def test_dividends_and_splits_preserve_equity():
    factor = np.array([[1], [1], [10 / 9.8], [10 / 9.8 * 1.4], [10 / 9.8 * 1.4]])
    panel = build_raw_panel(10 / factor, adj_factor=factor, half_spread=np.zeros((5, 1)))
    result = run_backtest(panel, [0, 0, 0, None], capital=1_010, commission=0)
    assert list_entries(result, "kind", "shares") == [
        ("buy", 100),
        ("dividend", 0),
        ("split", 40),
        ("sell", -140),
    ]
    assert result.ledger["cash"][1] == pytest.approx(100 * 0.2, abs=1e-3)
    assert result.daily["equity"][:3].tolist() == pytest.approx([1_010 - 0.02] * 3, abs=1e-3)


def test_orders_respect_lot_sizes_and_minimum_commission():
    panel = build_raw_panel(
        np.full((3, 3), [7.0, 7.0, 40.0]), symbols=["600000.SH", "688001.SH", "000001.SZ"]
    )
    result = run_backtest(panel, np.ones((3, 3), np.float32), top=3, capital=9_000, rebalance=5)
    assert list_entries(result, "shares", "reason") == [(400, ""), (428, ""), (0, "lot")]
    assert result.ledger["fees"][0] == pytest.approx(5 + 2_800 * 0.00002)


def test_participation_splits_order_and_impact_matches_scoring():
    panel = build_raw_panel([[10], [10.1], [10], [10.1], [10], [10]], volume=30_000, market="plain")
    result = run_backtest(panel, [0], rebalance=9, capital=80_000)
    assert result.ledger["shares"].round().tolist()[:2] == [3_000, 3_000]
    assert result.ledger["reason"].tolist()[:2] == ["participation"] * 2
    liquidity = estimate_liquidity(panel)
    second = result.ledger.iloc[1]
    expected = compute_slippage(
        30_000, float(liquidity.half_spread[1, 0]), float(liquidity.impact[1, 0])
    )
    assert second["impact"] > 0
    assert second["spread"] + second["impact"] == pytest.approx(expected, rel=1e-4)


def build_intraday_times(days=3):
    return [f"2020-01-0{6 + day}T{hour}:00" for day in range(days) for hour in (10, 11, 14)]


@pytest.mark.parametrize(("market", "sold_at"), [("cn", 3), ("plain", 2)])
def test_same_day_sale_is_blocked_only_for_a_shares(market, sold_at):
    panel = build_raw_panel(
        np.full((9, 1), 10), times=build_intraday_times(), intraday=True, market=market
    )
    sale = run_backtest(panel, [0]).ledger.query("shares < 0")
    assert sale["date"].tolist() == [panel.times[sold_at]]


def test_order_consumes_book_levels():
    def fill_grid(value):
        return np.full((9, 1), value)

    book = {
        "cost1": fill_grid(0.001),
        "value1": fill_grid(20_000),
        "cost2": fill_grid(0.003),
        "value2": fill_grid(1e9),
    }
    sides = {f"{side}_{name}": values for side in ("ask", "bid") for name, values in book.items()}
    panel = build_raw_panel(
        fill_grid(10),
        times=build_intraday_times(),
        intraday=True,
        half_spread=fill_grid(0.001),
        **sides,
    )
    order = run_backtest(panel, [0], capital=50_500).ledger.iloc[0]
    assert order[["shares", "spread", "impact"]].tolist() == pytest.approx([5_000, 50, 60])


@pytest.mark.parametrize(("market", "days"), [("plain", 20), ("cn", 250)])
def test_absent_holding_is_settled_at_last_close_whether_or_not_it_returns(market, days):
    close = np.full((days + 10, 2), 10.0)
    close[3:-2, 0] = NAN
    panel = build_raw_panel(close, market=market)
    result = run_backtest(panel, [0, 0, 0] + [1] * (days + 6))
    (settlement,) = result.ledger.query("kind == 'delisting'").itertuples()
    assert settlement.date == panel.times[2 + days]
    assert settlement.cash == pytest.approx(10 * result.ledger["shares"][0])
    assert result.holdings["symbol"].tolist() == ["600001.SH"]
    assert any("left the data" in note for note in result.notes)


@given(
    seed=st.integers(0, 10_000),
    market=st.sampled_from(["cn", "plain"]),
    capital=st.sampled_from([300, 2e4, 1e6, 1e9]),
    top=st.integers(1, 5),
    rebalance=st.integers(1, 6),
    lag=st.integers(1, 3),
)
def test_cash_and_shares_balance(seed, market, capital, top, rebalance, lag):
    panel, close, scores = simulate_irregular_market(seed, market)
    settings = {"capital": capital, "top": top, "rebalance": rebalance}
    result = run_backtest(panel, scores, scoring={"entry_lag": lag}, **settings)
    ledger, daily = result.ledger, result.daily.set_index("date")
    running = capital + ledger["cash"].cumsum()
    assert (running > -1e-6).all()
    cash = running.groupby(ledger["date"]).last().reindex(daily.index).ffill().fillna(capital)
    assert daily["cash"].tolist() == pytest.approx(cash.tolist(), abs=1e-9 * capital)
    changes = ledger.groupby(["date", "symbol"])["shares"].sum().unstack()
    shares = changes.reindex(index=daily.index, columns=close.columns).fillna(0).cumsum()
    assert (shares > -1e-6).all(axis=None)
    stocks = (shares * close.ffill().loc[daily.index]).sum(axis=1)
    assert daily["equity"].tolist() == pytest.approx((cash + stocks).tolist(), rel=1e-6)

    fills = ledger[ledger["kind"].isin(["buy", "sell"]) & (ledger["shares"] != 0)]
    outflow = fills["shares"] * fills["price"] + fills[["fees", "tax", "spread", "impact"]].sum(
        axis=1
    )
    assert fills["cash"].tolist() == pytest.approx((-outflow).tolist())
    row = close.index.get_indexer(fills["date"])
    column = close.columns.get_indexer(fills["symbol"])
    volume = panel.fields["volume"] * panel.trading["adj_factor"]
    assert (fills["shares"].abs() <= 0.1001 * volume[row, column]).all()
    if market == "cn":
        up, down = (limit[row, column] for limit in compute_price_limits(panel))
        buys = fills["shares"] > 0
        assert not np.where(buys, fills["price"] > up - 0.004, fills["price"] < down + 0.004).any()
        assert (shares == shares.round()).all(axis=None)
        assert (fills["shares"][buys & (column < 6)] % 100 == 0).all()
    metrics = result.metrics
    assert metrics["gross"] - sum(metrics[cost] for cost in COST_COLUMNS) == pytest.approx(
        metrics["net"]
    )
    json.dumps(result.summary(), allow_nan=False)


def test_backtest_has_no_lookahead():
    panel, _, scores = simulate_irregular_market(1, "cn")
    full_result = run_backtest(panel, scores, top=3, capital=1e6)
    truncated_result = run_backtest(truncate_panel(panel, 45), scores[:45], top=3, capital=1e6)
    pd.testing.assert_frame_equal(truncated_result.daily, full_result.daily[:44])


def test_larger_fund_is_less_invested():
    panel, _, scores = simulate_irregular_market(2, "plain")
    small, large = run_backtest(panel, scores, top=3, fund_sizes=(1e3, 1e8)).capacity.to_dict(
        "records"
    )
    assert large["invested"] < 0.1 < 0.8 < small["invested"]


def test_quantile_returns_match_manual_calculation_with_ties():
    growth = np.array([0.0, 0.01, 0.02, 0.05])
    panel = build_raw_panel(10 * (1 + growth) ** np.arange(8)[:, None], market="plain")
    for scores, expected in (([1, 2, 3, 4], [-0.015, 0.015, 0.03]), ([1, 1, 1, 1], [0, 0, 0])):
        result = run_backtest(panel, np.tile(np.float32(scores), (8, 1)), quantiles=2)
        excess = result.quantiles["excess"] / 6
        assert excess.tolist() == pytest.approx(expected, abs=1e-6)


def test_benchmark_is_aligned_by_date_and_must_cover_window():
    panel = build_raw_panel(np.full((4, 1), 10))
    index = Index(
        "index", pd.Series([100, 110, 99], pd.DatetimeIndex(panel.times[[0, 1, 3]])), True
    )
    assert run_backtest(panel, [0], index).daily["benchmark"].tolist() == pytest.approx(
        [0.1, 0, -0.1]
    )
    with pytest.raises(DataError, match="covers it"):
        run_backtest(panel, [0], index._replace(levels=index.levels[:2]))


@pytest.mark.parametrize(
    ("held", "buffer", "expected"),
    [([], 2, [0, 1]), ([3], 2, [0, 3]), ([3], 1, [0, 1]), ([4, 5], 2, [0, 1]), ([2], 1, [0, 2])],
)
def test_select_holdings_retains_holding_within_buffer(held, buffer, expected):
    scores = np.array([9, 8, 8, 6, 5, NAN])
    assert select_holdings(scores, np.array(held, int), 2, buffer).tolist() == expected


def test_metrics_are_annualised_only_beyond_one_year():
    close = 10 * 1.001 ** np.arange(523)[:, None]
    frictionless = {"market": "plain", "half_spread": np.zeros(close.shape)}
    result = run_backtest(
        build_raw_panel(close, first_day="2020-01-01", **frictionless), [0] * 522, commission=0
    )
    assert result.annualised
    assert result.metrics["return"] == pytest.approx(1.001**261 - 1, abs=2e-3)
    assert result.years["return"].tolist() == pytest.approx(
        [1.001**260 - 1, 1.001**261 - 1], abs=1e-4
    )
    assert result.metrics["drawdown"] == pytest.approx(0, abs=1e-9)
    short = run_backtest(
        build_raw_panel(
            close[:12], opens=close[:12], half_spread=np.zeros((12, 1)), market="plain"
        ),
        [0] * 11,
        commission=0,
    )
    assert not short.annualised
    assert short.metrics["return"] == pytest.approx(1.001**10 - 1, abs=1e-5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("market", ["cn", "plain"])
@given(
    scoring=sample_boundary_settings(ScoringSettings, "horizon", "capital"),
    entry_lag=st.sampled_from([1, 69]),
    portfolio=sample_boundary_settings(BacktestSettings, "top", "buffer", "capital", "fund_sizes"),
    execution=sample_boundary_settings(
        BacktestSettings, "rebalance", "participation", "commission", "quantiles"
    ),
)
def test_metrics_are_finite_at_setting_bounds(market, scoring, entry_lag, portfolio, execution):
    panel, _, scores = simulate_irregular_market(3, market)
    scoring = ScoringSettings(**scoring, entry_lag=entry_lag)
    settings = BacktestSettings(**portfolio, **execution, phases=2)
    result = backtest_scores(panel, scores, scoring, settings)
    json.dumps(result.summary(), allow_nan=False)
    assert np.isfinite(result.daily.drop(columns="date")).all(axis=None)
