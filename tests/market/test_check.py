import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from goant.api.checking import check
from goant.cli.main import app
from goant.errors import DataError, SettingsError
from tests.market.bars import CORE_COLUMNS, add_split, load_test_market, make_bars

BARS = make_bars()


def run_check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def test_written_table_has_raw_prices_and_loads_to_same_panel(tmp_path):
    bars = make_bars(names=[f"60000{number}.SH" for number in range(8)])
    raw = add_split(bars, "600001.SH", 20).assign(sector="a", in_top=bars.symbol > "600001.SH")
    raw.assign(volume=raw.volume / 100).to_csv(tmp_path / "a.csv", index=False)
    result = run_check(tmp_path / "a.csv", "--json", "--write", tmp_path / "clean.parquet")
    summary = json.loads(result.stdout)
    assert (summary["symbols"], summary["dates"], summary["warnings"]) == (8, 60, [])
    written = pd.read_parquet(tmp_path / "clean.parquet")
    pd.testing.assert_frame_equal(written[list(raw)], raw, check_dtype=False)
    hashes = {
        load_test_market(tmp_path / name, ["sector"], universe="in_top")
        .build_full_panel()
        .content_hash
        for name in ("a.csv", "clean.parquet")
    }
    assert len(hashes) == 1


def test_clean_table_without_factors_has_unit_factors_and_same_panel():
    table = check(BARS).table
    assert list(table) == [*CORE_COLUMNS, "vwap", "adj_factor"]
    assert (
        load_test_market(table).build_full_panel().content_hash
        == load_test_market(BARS).build_full_panel().content_hash
    )


def test_check_counts_dropped_holdout_rows_only_when_holdout_is_opened():
    bars = BARS.assign(volume=BARS.volume.mask(BARS.index == len(BARS) - 1, 0))
    assert check(bars).warnings == []
    assert "Holdout: 1 row dropped: zero volume." in check(bars, holdout=True).warnings


def test_check_prints_blocking_problems(tmp_path):
    raw = add_split(BARS, "S01", 20).drop(columns="adj_factor")
    raw.loc[30:35, "amount"] = None
    raw.to_parquet(tmp_path / "a.parquet")
    text = run_check(tmp_path / "a.parquet").stdout
    assert "8 symbols, 60 dates, 480 rows" in text
    assert "rows with a value" in text
    assert "Stops a search: Unadjusted splits" in text


def test_check_rejects_data_loss_and_writes_nothing(tmp_path):
    conflicting = pd.concat([BARS, BARS[-1:].assign(close=1.0)])
    with pytest.raises(DataError, match=r"[Cc]onflicting.duplicates"):
        check(conflicting, write=tmp_path / "clean.parquet")
    assert not list(tmp_path.iterdir())


def test_check_never_overwrites_its_input(tmp_path):
    BARS.to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path, tmp_path / "a.parquet"):
        with pytest.raises(SettingsError, match="would overwrite"):
            check(source, write=tmp_path / "a.parquet")
