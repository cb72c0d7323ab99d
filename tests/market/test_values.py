import pandas as pd
import pytest

from goant.errors import DataError
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.market.simulator import simulate_market
from goant.market.values import to_grids

MARKET = simulate_market(symbols=5, days=20)


def convert_to_grids(**columns):
    table = pd.DataFrame({"date": MARKET["date"], "symbol": MARKET["symbol"], **columns})
    return to_grids(load_market(MARKET, DataSettings()).build_full_panel(), table)


def test_to_grids_rejects_invalid_cell_in_numeric_column():
    texts = MARKET["close"].astype(str)
    assert set(convert_to_grids(alpha=texts, remarks="checked")) == {"alpha"}
    with pytest.raises(DataError, match="'about 3' in column 'alpha'"):
        convert_to_grids(alpha=texts.mask(texts.index == 7, "about 3"), size=1.0)


def test_to_grids_rejects_table_without_numeric_column():
    with pytest.raises(DataError, match="no column of numbers"):
        convert_to_grids(remarks="checked")
