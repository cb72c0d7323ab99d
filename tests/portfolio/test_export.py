import ast
import json
import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest

from goant.api import evaluate, mine
from goant.api.trading import apply, backtest, combine, export
from goant.engine.interpreter import Engine
from goant.errors import DataError, SettingsError
from goant.formula.formula_file import read_formulas
from goant.formula.operators import DAILY_OPERATORS, Param
from goant.formula.parser import parse
from goant.formula.tree import make_call, make_field
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.market.simulator import simulate_market
from goant.models.combination import Combination, Term
from goant.models.profile import Profile
from goant.portfolio.python_export import generate_python_source
from tests.markets import get_small_market

PARAMS = {
    Param.WINDOW: 6,
    Param.QUANTILE: 0.3,
    Param.POWER: 1.5,
    Param.DECAY: 0.8,
    Param.GROUP: "industry",
}


def run_exported_source(source, table, **options):
    namespace = {"__name__": "exported"}
    exec(source, namespace)
    return namespace["compute"](table, **options)


def generate_source(formulas, panel, universe=None):
    profile = Profile(
        market="plain",
        intraday=False,
        adjusted=True,
        members=1,
        adjustments={name: u.price - u.shares for name, u in panel.vocabulary.fields.items()},
        exposures=(),
        groups=(),
        factors=(),
    )
    factors = {f"f{index}": formula for index, formula in enumerate(formulas)}
    terms = [Term(formula=formulas[0].text, weight=1)]
    combination = Combination(method="equal", terms=terms, fitted_until=date(2020, 1, 1))
    return generate_python_source(factors, list(factors), combination, profile, universe)


def assert_matches_engine(formulas, table, universe=None):
    columns = [name for formula in formulas for name in (*formula.fields, *formula.groups)]
    panel = load_market(
        table, DataSettings(universe=universe), extra_columns=columns
    ).build_full_panel()
    values, engine = (
        run_exported_source(generate_source(formulas, panel, universe), table),
        Engine(panel),
    )
    for index, formula in enumerate(formulas):
        expected = engine.values(formula)[panel.members]
        scale = np.abs(np.nan_to_num(expected)).mean()
        np.testing.assert_allclose(
            values[f"f{index}"], expected, rtol=2e-4, atol=2e-5 * scale, err_msg=formula.text
        )


@pytest.fixture(scope="module")
def table():
    rows = get_small_market().query("date < '2015-05'").sample(frac=0.98, random_state=0)
    rng = np.random.default_rng(0)
    return rows.assign(
        in_index=rng.random(len(rows)) < 0.8,
        steps=rng.choice([-1.0, 0, 0, 0, 0, 2], len(rows)),
        industry=rows["industry"].where(rows["symbol"] != "SIM0003"),
        volume=rows["volume"].where(rng.random(len(rows)) < 0.99, 0),
    )


@pytest.mark.parametrize("operands", [("close", "volume", "returns"), ("steps", "returns", "vwap")])
def test_exported_operators_match_engine(table, operands):
    formulas = [
        make_call(
            name, *map(make_field, operands[: op.arity]), params=tuple(PARAMS[p] for p in op.params)
        )
        for name, op in DAILY_OPERATORS.items()
    ]
    assert_matches_engine(formulas, table, "in_index")


def test_exported_constants_brackets_and_infinities_match_engine(table):
    texts = [
        *("close - (open - low)", "-(close + 1) * -2", "1 / (1 / steps)", "2 - 3", "ts_sum(2, 3)"),
        *("rank(1) + steps", "where(1, 2, steps)", "max(steps, -0.5) * (1 / 0)", "-3"),
        *("sign(amount * 1e30 * 1e30)", "ts_delay(close, 500)", "ts_mean(close, 500)"),
    ]
    assert_matches_engine([parse(text) for text in texts], table)


def test_export_escapes_column_names(table):
    name = "x'''\"\"\"\\\nraise SystemExit  # {0}"
    renamed = table.rename(
        columns={"steps": name, "in_index": f"in_{name}", "industry": f"g{name}"}
    )
    formula = make_call("group_rank", make_field(name), params=(f"g{name}",))
    assert_matches_engine([formula], renamed, f"in_{name}")


def test_export_matches_columns_as_apply_does(table):
    formula = parse("group_demean(ts_pct(vwap, 2) * volume, industry)")
    panel = load_market(table, DataSettings(), extra_columns=["industry"]).build_full_panel()
    source = generate_source([formula], panel)
    expected = run_exported_source(source, table)
    for rename in (str.upper, lambda name: name.replace("_", " ").title()):
        actual = run_exported_source(source, table.rename(columns=rename))
        pd.testing.assert_frame_equal(actual, expected)
    ambiguous = table.rename(columns={"industry": "Industry"}).assign(INDUSTRY="Banks")
    with pytest.raises(ValueError, match="all match 'industry'"):
        run_exported_source(source, ambiguous)


def test_exported_file_has_only_used_functions_and_validates_table(table):
    panel = load_market(table, DataSettings()).build_full_panel()
    source = generate_source([parse("ts_mean(turnover, 5)")], panel)
    tree = ast.parse(source)
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    assert [name for name in names if name.startswith(("ts_m", "group", "neutralize"))] == [
        "ts_mean"
    ]
    imports = [n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)]
    modules = {getattr(node, "module", None) or node.names[0].name for node in imports}
    standard = {"collections.abc", "functools", "json", "pathlib", "sys", "tempfile", "typing"}
    assert modules == standard | {"warnings", "numpy", "pandas"}
    for column in ("turnover", "adj_factor"):
        with pytest.raises(ValueError, match=column):
            run_exported_source(source, table.drop(columns=column))
    with pytest.raises(ValueError, match="more than one row"):
        run_exported_source(source, pd.concat([table, table]))


def assert_scores_close(actual, expected, max_error):
    """Rounding can swap two near-equal values before a rank, which moves a score by one rank."""
    errors = np.abs(actual.to_numpy() - expected.to_numpy())
    assert np.array_equal(np.isnan(actual), np.isnan(expected))
    assert np.nanmean(errors) < 1e-4
    assert np.nanmax(errors) < max_error


def mine_neutral_run(directory, objective):
    settings = {"neutralize": ("industry", "size"), "library_formulas": ("-ts_pct(close, 10)",)}
    return mine(get_small_market(), directory / "run", budget=60, objective=objective, **settings)


@pytest.fixture(scope="module")
def neutral_run(tmp_path_factory):
    return mine_neutral_run(tmp_path_factory.mktemp("neutral"), "yield")


@pytest.fixture(scope="module")
def neutral_model_run(tmp_path_factory):
    return mine_neutral_run(tmp_path_factory.mktemp("neutral"), "model")


@pytest.fixture(scope="module")
def tilted_run(tmp_path_factory):
    table = simulate_market(symbols=24, days=700, seed=2, strength=0.1)
    table["in_index"] = np.random.default_rng(0).random(len(table)) < 0.9
    run = mine(
        table,
        tmp_path_factory.mktemp("tilted") / "run",
        budget=40,
        universe="in_index",
        objective="yield",
    )
    assert len(combine(run).trends) == 3
    return run


# With trees, rounding can also move a value across a bin edge, and so into another leaf.
@pytest.mark.parametrize(
    ("fixture_name", "max_error"),
    [("tilted_run", 0.05), ("neutral_run", 0.05), ("neutral_model_run", 0.25)],
)
def test_exported_code_apply_and_full_recomputation_agree(fixture_name, max_error, request):
    run = request.getfixturevalue(fixture_name)
    table = pd.read_parquet(run.path / "data.parquet")
    full = export(run, "parquet").content
    standalone = run_exported_source(export(run, "python").content, table)
    assert list(standalone) == list(full)
    assert standalone["symbol"].tolist() == full["symbol"].tolist()
    assert_scores_close(standalone["score"], full["score"], max_error)
    for day in full["date"].unique()[[-40, -2, -1]]:
        targets = apply(run, table[table["date"] <= day], as_of=day.date())
        expected = full[full["date"] == day].dropna(subset="score").set_index("symbol")["score"]
        scores = targets.scores.set_index("symbol")["score"].sort_index()
        assert scores.index.tolist() == expected.index.tolist()
        np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert run.summary()["holdout_openings"] == 0


def test_only_weighted_skips_factors_without_changing_score(tilted_run):
    table = pd.read_parquet(tilted_run.path / "data.parquet").tail(4000)
    source = export(tilted_run, "python").content
    source = source.replace("\n    'f", "\n    # 'f", 3)  # as if three had no weight
    all_factors, weighted_only = (
        run_exported_source(source, table),
        run_exported_source(source, table, only_weighted=True),
    )
    assert len(weighted_only.columns) <= len(all_factors.columns) - 3
    assert weighted_only["score"].equals(all_factors["score"])


def test_dialect_export_warns_about_omitted_tilts(tilted_run):
    assert any("static" in warning for warning in export(tilted_run, "worldquant").warnings)


@pytest.mark.parametrize("fixture_name", ["neutral_run", "neutral_model_run"])
def test_neutralized_run_exports_neutral_score_and_dialect_warning(fixture_name, request):
    neutral_run = request.getfixturevalue(fixture_name)
    values = export(neutral_run, "parquet").content.merge(get_small_market())
    by_industry = values.groupby(["date", "industry"])["score"].transform("mean")
    assert by_industry.var() < 0.05 * values["score"].var()
    assert any("raw formulas" in warning for warning in export(neutral_run, "qlib").warnings)


def test_exported_file_runs_as_script(finished_run, market_file, tmp_path):
    export(finished_run, "python", out=tmp_path / "factors.py")
    command = [sys.executable, "factors.py", market_file, "values.csv"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert len(pd.read_csv(tmp_path / "values.csv")) == len(get_small_market())


@pytest.mark.parametrize("dialect", ["qlib", "worldquant"])
def test_dialect_export_round_trips_factors(finished_run, dialect, tmp_path):
    exported = export(finished_run, dialect, out=tmp_path / "factors.txt")
    imported = read_formulas(tmp_path / "factors.txt", dialect)
    for name in exported.factors.keys() - imported.keys():
        assert f"# Left out {name}: {exported.factors[name]}" in exported.content
    omissions = [warning for warning in exported.warnings if "must have" not in warning]
    assert bool(omissions) == (len(imported) < len(exported.factors))
    required = exported.content.split("# Required fields: ")[1].split(". ")[0].replace("$", "")
    assert set(required.split(", ")) == {n for f in imported.values() for n in f.fields + f.groups}
    imported_scores = evaluate(
        get_small_market(), [formula.text for formula in imported.values()]
    ).table
    original_scores = evaluate(
        get_small_market(), [exported.factors[name] for name in imported]
    ).table
    # A rewritten operator rounds differently, which breaks ties in a factor that has many.
    errors = (imported_scores["rank_ic"] - original_scores["rank_ic"]).abs()
    assert errors.quantile(0.8) < 1e-4
    assert errors.max() < 0.02


def test_json_export_contains_locked_factors_and_weights(finished_run):
    document = json.loads(export(finished_run, "json").content)
    locked = [factor["formula"] for factor in document["factors"] if factor["locked"]]
    assert locked == finished_run.factors["formula"].tolist()
    assert sum(abs(f["weight"]) for f in document["factors"]) == pytest.approx(1, abs=1e-4)


def test_export_refuses_to_overwrite_data(finished_run, market_file):
    before = market_file.read_bytes()
    with pytest.raises(SettingsError, match="overwrite"):
        export(finished_run, "parquet", out=market_file)
    assert market_file.read_bytes() == before


def test_apply_removes_library_of_values(tmp_path):
    table, path = get_small_market(), tmp_path / "library.parquet"
    table[["date", "symbol"]].assign(custom=table["turnover"]).to_parquet(path)
    run, day = mine(table, tmp_path / "run", budget=60, library=path), table["date"].max()
    full = export(run, "parquet").content.query("date == @day")
    scores = apply(run, table, as_of=day.date()).scores.sort_values("symbol")
    np.testing.assert_allclose(scores["score"], full["score"], atol=1e-6)
    assert backtest(run, portfolio="top-k", refit_every=150).metrics["gross"] > 0
    with pytest.raises(SettingsError, match="library of values"):
        export(run, "python")
    pd.read_parquet(path).query("date < @day").to_parquet(path)
    with pytest.raises(DataError, match="custom has no value on"):
        apply(run, table, as_of=day.date())


@pytest.mark.parametrize("target", ["bars.parquet", "link.parquet", "factors.py", "no/values.csv"])
def test_exported_script_refuses_input_or_invalid_output_path(table, tmp_path, target):
    panel = load_market(table, DataSettings()).build_full_panel()
    (tmp_path / "factors.py").write_text(generate_source([parse("close")], panel))
    table.to_parquet(tmp_path / "bars.parquet")
    (tmp_path / "link.parquet").symlink_to("bars.parquet")
    original = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = [sys.executable, "factors.py", "bars.parquet", target]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original
