import pytest

from goant.market.simulator import simulate_market


@pytest.fixture(scope="session")
def long_table():
    """260 days of 20 symbols. Tests must not modify it."""
    table = simulate_market(symbols=20, days=260, seed=4, strength=0.15)
    return table.astype({"symbol": str})


@pytest.fixture(scope="session")
def dates(long_table):
    return sorted(long_table["date"].unique())


@pytest.fixture(scope="session")
def table(long_table, dates):
    """The first 240 days of `long_table`, so that the default holdout starts at `dates[180]`."""
    return long_table[long_table["date"] < dates[240]]
