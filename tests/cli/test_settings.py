"""The settings classes, and the options and reference pages that derive from them."""

import runpy
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import Mock

import pytest

from goant import api
from goant.api import settings
from goant.errors import GoAntError
from goant.formula.dialects.registry import DIALECTS
from goant.search.settings import MODEL_METHODS

SETTINGS_CLASSES = (
    settings.RunSettings,
    settings.BacktestSettings,
    settings.ApplySettings,
    settings.RuleSettings,
    settings.TrainingSettings,
)


@pytest.fixture
def compare_arguments(cli, monkeypatch):
    """A function that returns the keywords that `goant compare` passes to the API."""

    def capture_keywords(*arguments):
        monkeypatch.setattr(api, "compare", mock := Mock(side_effect=GoAntError("captured")))
        cli("compare", "data.csv", *arguments).assert_error("captured")
        return mock.call_args.kwargs

    return capture_keywords


def iter_unbounded_numbers(schema, path):
    if isinstance(schema, dict):
        is_number = schema.get("type") in ("integer", "number") and "enum" not in schema
        bounds = {key.removeprefix("exclusive").lower() for key in schema}
        if is_number and not bounds >= {"minimum", "maximum"}:
            yield path
        for key, value in schema.items():
            yield from iter_unbounded_numbers(value, f"{path}.{key}")
    elif isinstance(schema, list):
        for item in schema:
            yield from iter_unbounded_numbers(item, path)


def test_every_numeric_setting_has_both_bounds():
    targets = (*settings.METHODS.values(), *MODEL_METHODS.values())
    option_classes = [resolve_name(target).Options for target in targets]
    assert not [
        path
        for model in (*SETTINGS_CLASSES, *option_classes)
        for path in iter_unbounded_numbers(model.model_json_schema(), model.__name__)
    ]


def test_dialect_names_match_parser():
    assert tuple(DIALECTS) == settings.DIALECTS


def test_from_stored_json_preserves_out_of_bounds_number():
    stored_settings = settings.RunSettings.from_stored_json('{"capital": 1e308, "budget": 7}')
    assert (stored_settings.capital, stored_settings.budget) == (1e308, 7)


def test_help_shows_field_description_and_default(cli):
    help_text = " ".join(cli("mine", "--help").stdout.split())
    field = settings.RunSettings.model_fields["horizon"]
    assert f"--horizon BARS {field.description} Default: {field.default}." in help_text
    assert "--library-values" not in help_text
    assert f"Default: {settings.DEFAULT_REFINE_BUDGET}." in cli("refine", "--help").stdout


def test_option_overrides_assignment_which_overrides_config(compare_arguments):
    Path("run.toml").write_text("budget = 1\nhorizon = 1\nentry-lag = 1\nthreads = 1\n")
    assignments = ("--set", "budget=2", "--set", "horizon=2", "--set", "threads=2")
    keywords = compare_arguments(
        "--budget", 3, "--threads", 3, *assignments, "--config", "run.toml"
    )
    assert [keywords[name] for name in ("budget", "threads", "horizon", "entry_lag")] == [
        3,
        3,
        2,
        1,
    ]


def test_config_supplies_command_options(compare_arguments):
    Path("run.toml").write_text('seeds = [1, 2]\nlibrary = "alpha158"\nsealed = true\n')
    keywords = compare_arguments("--config", "run.toml")
    assert (keywords["seeds"], keywords["library"], keywords["sealed"]) == (
        "1,2",
        ["alpha158"],
        True,
    )


@pytest.mark.parametrize(
    ("arguments", "expected_fragment"),
    [
        (("--set", "capital=1e308"), "capital"),
        (("--set", "on_progress=1"), "Unknown setting 'on_progress'"),
        (("--set", "budget=1", "--set", "budget.size=2"), "budget"),
        (("--set", "budget=" + "[" * 100_000), "budget"),
        (("--set", "budget"), "NAME=VALUE"),
        (("--set", "threads=many"), "--threads"),
        (("--encoding", "base64"), "encoding"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_mine_rejects_invalid_setting(cli, market_file, arguments, expected_fragment):
    result = cli("mine", market_file, "--out", "run", *arguments)
    assert result.exit_code == 2
    assert expected_fragment in result.stderr
    assert not Path("run").exists()


def test_encoding_applies_to_formula_file(cli, market_file):
    Path("formulas.txt").write_text("反转: -returns\n", encoding="gb18030")
    arguments = ("eval", market_file, "--file", "formulas.txt", "--json")
    cli(*arguments).assert_error("formulas.txt", "--encoding")
    assert cli(*arguments, "--encoding", "gb18030").parse_json()[0]["name"] == "反转"


def test_reference_pages_are_current_and_short():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "generate_reference.py"))
    pages = script["render_pages"]()
    for path, expected_text in pages.items():
        assert path.read_text() == expected_text, "Run scripts/generate_reference.py."
    assert len(" ".join(pages.values()).split()) < 3600
