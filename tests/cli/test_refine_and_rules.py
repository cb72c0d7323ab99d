import pandas as pd

from tests.baselines.harness import simulate_stock

RULE_ARGUMENTS = ("rules", "acme.csv", "--population", 30, "--generations", 3)


def test_refine_prints_original_and_refined_formulas(cli, market_file):
    arguments = ("refine", market_file, "--formula", "Sum($returns, 20)", "--dialect", "qlib")
    arguments += ("--budget", 40, "--set", "options.simulations=2")
    summary = cli(*arguments, "--json").parse_json()
    assert summary["after"]["score"] > summary["before"]["score"]
    assert summary["holdout"] is None
    result = cli(*arguments, "--out", "run", "--holdout")
    assert result.exit_code == 0
    assert result.stdout.count(summary["after"]["formula"]) >= 2
    assert "Holdout" in result.stdout
    assert "SIMULATED" in result.stdout


def test_rules_with_holdout_compares_against_buy_and_hold(cli):
    simulate_stock().to_csv("acme.csv", index=False)
    summary = cli(*RULE_ARGUMENTS, "--holdout", "--json").parse_json()
    result = cli(*RULE_ARGUMENTS, "--holdout", "--out", "bars.csv")
    assert result.exit_code == 0
    assert summary["formula"] in result.stdout
    assert summary["verdict"] in result.stdout
    assert result.stdout.count("buy-and-hold  ") == 2
    last_bar = pd.read_csv("bars.csv").iloc[-1]
    for account in ("rule", "buy_and_hold"):
        assert abs(last_bar[account] - 1 - summary["holdout"][account]["total_return"]) < 1e-6


def test_rules_does_not_score_holdout_by_default(cli):
    simulate_stock().to_csv("acme.csv", index=False)
    assert cli(*RULE_ARGUMENTS, "--json").parse_json()["holdout"] is None
    result = cli(*RULE_ARGUMENTS, "--out", "bars.csv")
    assert result.stdout.count("buy-and-hold  ") == 1
    assert set(pd.read_csv("bars.csv")["window"]) == {"development"}
