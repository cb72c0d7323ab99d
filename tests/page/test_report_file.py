"""The report file, opened from disk in each browser."""

from dataclasses import replace

import pytest

from goant import api
from goant.market.books.simulator import simulate_book
from goant.market.simulator import simulate_market
from tests.library.markets import SIGNAL, add_formulas, make_market
from tests.markets import get_small_market
from tests.page.browser import assert_valid_layout, get_url, go_back, wait_for_rendering
from tests.page.report_view import (
    get_cell_texts,
    get_contrast,
    get_table_rows,
    list_unscaled_charts,
    parse_number,
)

pytestmark = pytest.mark.xdist_group("report-file")
MARKUP = '沪深 </script><!--<img id=smuggled src=x onerror="alert(1)">'
FORMULAS = "td.formula-cell"


@pytest.fixture(scope="module")
def opened_report(opened_run):
    return api.report(opened_run, title=MARKUP, threads=1)


@pytest.fixture(scope="module")
def yield_report(yield_run):
    return api.report(yield_run, sheets=1, threads=1)


@pytest.fixture(scope="module")
def other_reports(tmp_path_factory):
    """The other kinds of report, by name. They are built once for both browsers."""
    directory, market = tmp_path_factory.mktemp("reports"), get_small_market()
    marked = market.assign(**{MARKUP: True})
    is_first_symbol = marked["symbol"] == marked["symbol"].iloc[0]
    marked["symbol"] = marked["symbol"].astype(str).mask(is_first_symbol, MARKUP)
    marked.loc[marked.index[is_first_symbol][100], ["open", "high", "low", "close"]] *= 7
    formulas = {MARKUP: "-ts_pct(close, 5)", "flat": "close / close", "none": "log(-close)"}
    noise, book = (
        simulate_market(symbols=20, days=200, signals=()),
        simulate_book(days=12, minutes=20),
    )
    small = {"method": "random", "objective": "yield", "threads": 1}
    subjects = {
        "formulas": api.evaluate(marked, formulas, universe=MARKUP, threads=1),
        "empty": api.mine(noise, directory / "noise", budget=1, **small),
        "book-formula": api.evaluate(book, "-ts_pct(close, 5)", bar="1min", threads=1),
        "book": api.mine(book, directory / "book", bar="1min", budget=20, threads=1),
        "steps": api.walk_forward(market, directory / "steps", budget=20, step="6m", threads=1),
    }
    return {name: api.report(subject, sheets=3, threads=1) for name, subject in subjects.items()}


@pytest.fixture(scope="module")
def monitoring_report_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("monitor")
    library = api.Library(directory / "desk")
    add_formulas(library, ["ts_mean(volume, 5)", SIGNAL], name=MARKUP)
    api.monitor(library, make_market(decays_from=400), report=directory / "monitor.html")
    return directory / "monitor.html"


@pytest.fixture
def load_report(page, tmp_path):
    def load(report, query=""):
        page.goto(report.write(tmp_path / "report.html").as_uri() + query)
        wait_for_rendering(page)

    return load


def get_tile_value(page, label):
    return page.locator(".tile", has_text=label).locator("strong").first.inner_text()


def test_report_leads_with_results_and_labels_every_figure(
    opened_run, opened_report, page, load_report
):
    load_report(opened_report)
    holdout = opened_run.get_opened_holdout().record
    assert page.inner_text("h1") == MARKUP
    assert page.locator("section h2").all_inner_texts() == [
        *(holdout.verdict, "The model against its baselines", "Themes"),
        *("The portfolio", "The search", "Factors"),
    ]
    assert get_tile_value(page, "Model's rank IC, holdout") == f"{holdout.combined.rank_ic:.3f}"
    holdout_ics = [row[1] for row in get_table_rows(page, ".comparison-table")]
    assert holdout_ics[:2] == [f"{m.rank_ic:.3f}" for m in (holdout.combined, holdout.linear)]
    profitable_count = sum(factor.net_return > 0 for factor in holdout.factors)
    assert (
        f"a profit in {profitable_count} of {len(holdout.factors)} factors on the holdout, and in "
        f"{(opened_run.factors['net_return'] > 0).sum()} on the development window"
    ) in page.inner_text("[data-view=factors]")
    assert_valid_layout(page, "report")
    assert page.locator(".chart").count() == page.locator(".chart > :is(svg, canvas)").count() > 8
    page.get_by_text("The linear version, of").click()
    page.locator("details[open] .formula").first.wait_for()

    page.locator("table.factors tbody tr").first.click()
    page.locator("dialog").get_by_role("button", name="Holdout").click()
    assert_valid_layout(page, "sheet")
    page.locator("dialog figure", has_text="Decay by horizon").scroll_into_view_if_needed()
    page.locator("dialog figure", has_text="Decay by horizon").locator("svg").wait_for()
    assert page.locator("figure").count() == page.locator("figcaption .date-range").count() > 20
    assert "Holdout, " in page.locator("dialog figure", has_text="Monthly IC").text_content()
    assert list_unscaled_charts(page) == []
    assert set(page.requested) <= {get_url(page).partition("#")[0]}


def test_links_back_and_reload_keep_each_view(opened_run, opened_report, page, load_report):
    load_report(opened_report)
    theme = opened_report.report_data["factors"][0]["theme"]
    page.get_by_role("navigation").get_by_text("Portfolio").click()
    page.locator("[data-view=portfolio]").get_by_role("button", name="Development").click()
    page.locator(".theme-table").get_by_role("link", name=theme, exact=True).click()
    page.get_by_label("Up axis").select_option("skewness")
    page.get_by_role("link", name=f"#{opened_run.factors['number'][0]}", exact=True).click()
    page.reload()
    assert page.inner_text("dialog .formula-header") == opened_run.factors["formula"][0]

    go_back(page)
    page.locator("dialog").wait_for(state="detached")
    assert page.get_by_label("Up axis").input_value() == "skewness"
    assert page.get_by_label("Theme of factor").input_value() == theme
    assert set(get_cell_texts(page, "td.theme-cell .theme-name")) == {theme}
    go_back(page)
    page.locator(".map svg", has_text="Spread tilt").wait_for()
    go_back(page)
    page.locator("nav [aria-current]", has_text="Portfolio").wait_for()
    assert "In sample" in page.inner_text("[data-view=portfolio] .warning")
    go_back(page)
    page.locator("[data-view=portfolio] .warning").wait_for(state="detached")
    assert get_url(page).endswith("#?view=portfolio")


def test_table_sorts_and_filters_and_keyboard_steps_through_sheets(
    opened_run, opened_report, page, load_report
):
    load_report(opened_report, "#?factor=no-such-factor&x=no-such-axis&row=-1")
    page.get_by_role("button", name="Turnover").click()
    by_turnover = opened_run.factors.sort_values("turnover", ascending=False)
    assert get_cell_texts(page, FORMULAS) == list(by_turnover["formula"][:15])
    page.locator("table.factors tbody a").first.press("Enter")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("dialog .formula-header") == by_turnover["formula"].iloc[1]
    page.get_by_role("button", name="Close").press("Enter")
    wait_for_rendering(page)
    assert page.locator("dialog").count() == 0
    assert get_url(page).endswith("sort=turnover")

    longest_formula = max(by_turnover["formula"], key=len)
    page.get_by_label("Filter the factors").fill(longest_formula.upper())
    assert get_cell_texts(page, FORMULAS) == [longest_formula]
    page.get_by_label("Filter the factors").fill("no such formula")
    assert page.get_by_text("No factor matches.").is_visible()


def test_sealed_report_shows_no_result_and_copies_blends_cleanly(
    yield_run, yield_report, page, load_report
):
    load_report(yield_report)
    factors = yield_run.factors
    is_blend = factors["edit"] == "blend"
    assert page.locator("[data-view=verdict] .tile, td.holdout:not(:text('sealed'))").count() == 0
    assert "In sample" in page.inner_text("[data-view=model] .warning")
    assert f"{is_blend.sum()} of the {len(factors)} locked factors are blends" in page.inner_text(
        ".blends"
    )
    assert_valid_layout(page, "report-yield")
    page.get_by_label("Kind of factor").select_option("Blends")
    page.locator(FORMULAS).first.select_text()
    assert (
        page.evaluate("getSelection().toString()").strip() == factors["formula"][is_blend].iloc[0]
    )
    page.get_by_label("Kind of factor").select_option("Single signals")
    assert get_cell_texts(page, FORMULAS) == list(factors["formula"][~is_blend][:15])


def test_map_leads_from_displaced_cell_to_its_factor(yield_run, yield_report, page, load_report):
    load_report(yield_report, "#?view=map&x=autocorrelation&y=turnover")
    trials, cells = yield_run.trials.set_index("number"), yield_report.report_data["map"]["cells"]
    shown = trials.loc[list({*yield_run.cells["elite"], *yield_run.factors["number"]})]
    assert page.locator(".map .dot").count() == len(shown)
    assert page.locator(".map .dot.outlined").count() == shown["tradable"].sum()
    # Dots are in drawing order: the unlocked ones by score, and then the factors.
    unlocked = sorted((c for c in cells if "nearest" in c), key=lambda cell: cell["elite_score"])
    dot = page.locator(".map .dot").nth(len(unlocked) - 1)
    dot.hover(force=True)
    assert page.inner_text(".tooltip code") == unlocked[-1]["formula"]
    dot.click(force=True)
    number = unlocked[-1]["nearest"]["number"]
    assert page.inner_text("dialog h3") == f"Displaced by #{number}"
    assert_valid_layout(page, "cell")
    page.get_by_role("link", name=f"Open factor #{number}").click()
    assert page.inner_text("dialog .formula-header") == trials["formula"][number]
    page.keyboard.press("Escape")
    page.wait_for_function("!location.hash.includes('factor')")

    get_fills = "dots => dots.map(dot => getComputedStyle(dot).fill)"
    theme_count = len(set(page.locator(".map .dot").evaluate_all(get_fills)))
    assert theme_count == page.locator(".theme-legend a").count() > 2
    page.get_by_label("Colour by").select_option("score")
    assert page.locator(".map .color-bar").is_visible()


def test_large_report_renders_each_section_when_it_is_reached(yield_report, page, load_report):
    report_data = yield_report.report_data
    mental_map = report_data["map"] | {"cells": report_data["map"]["cells"] * 40}
    load_report(replace(yield_report, report_data=report_data | {"map": mental_map}))
    assert page.locator(".map, table.factors").count() == 0
    page.locator("[data-view=themes]").scroll_into_view_if_needed()
    page.locator(".theme-table").wait_for()
    page.get_by_role("navigation").get_by_text("Map").click()
    page.locator(".map .dot.merged").first.wait_for(state="attached")
    page.locator("nav [aria-current]", has_text="Map").wait_for()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".placeholder").count() == page.locator(".chart:empty").count() == 0


def test_dark_scheme_shows_daily_ic_and_selected_tab(opened_run, opened_report, page, load_report):
    if page.context.browser.browser_type.name == "chromium":
        page.emulate_media(color_scheme="dark")
    load_report(opened_report, f"#?factor={opened_run.factors['number'][0]}")
    card = page.locator("dialog figure", has_text="Mean of 21 days")
    card.scroll_into_view_if_needed()
    assert get_contrast(card.locator(".line.thin"), "stroke", card) > 3
    selected, other = (
        page.locator(f"dialog [aria-pressed={state}]") for state in ("true", "false")
    )
    assert get_contrast(selected, "backgroundColor", page.locator("dialog .tabs")) > 3
    assert other.evaluate("tab => getComputedStyle(tab).backgroundColor") == "rgba(0, 0, 0, 0)"


def test_report_of_formulas_keeps_names_as_text(other_reports, page, load_report):
    load_report(other_reports["formulas"])
    assert get_cell_texts(page, "td.name-cell")[0] == MARKUP
    assert MARKUP in page.inner_text(".metadata")
    assert MARKUP in page.inner_text(".notices")
    assert_valid_layout(page, "formulas-file")
    for name in (MARKUP, "flat", "none"):
        page.get_by_role("link", name=name, exact=True).click()
        assert page.inner_text("dialog h2") == name
        assert_valid_layout(page, "sheet-formula")
        page.get_by_role("button", name="Close").click()


def test_report_starts_with_negative_verdict_when_run_has_no_factors(
    other_reports, page, load_report
):
    load_report(other_reports["empty"])
    assert page.inner_text(".verdict.bad h2").startswith("Nothing real was found")
    assert_valid_layout(page, "empty")


def test_intraday_returns_are_daily_means_that_add_up(other_reports, page, load_report):
    report = other_reports["book-formula"]
    load_report(report)
    data, [factor] = report.report_data["data"], report.report_data["factors"]
    expected = 1e4 * factor["net_return"] / data["days_a_year"]
    assert parse_number(get_tile_value(page, "Net a day")) == round(expected)
    assert_valid_layout(page, "sheet-intraday")

    load_report(report := other_reports["book"])
    [year] = report.report_data["backtests"]["development"]["backtest"]["years"]
    [row] = get_table_rows(page, "figure:has(h3:text('By year'))")
    gross, costs, net = map(parse_number, row[-3:])
    assert net == pytest.approx(1e4 * year["net"] / year["days"], abs=0.051)
    assert net == parse_number(get_tile_value(page, "Return a day"))
    assert gross + costs == pytest.approx(net, abs=0.11)
    assert list_unscaled_charts(page) == []
    assert_valid_layout(page, "report-book")


def test_walk_forward_leads_with_out_of_sample_comparison(other_reports, page, load_report):
    load_report(report := other_reports["steps"])
    expected = report.report_data["walk_forward"]["totals"]["development"]["rank_ic"]
    assert get_tile_value(page, "Model's rank IC, out of sample") == f"{expected:.3f}"
    assert get_table_rows(page, ".comparison-table")[0][1] == f"{expected:.3f}"
    links = page.get_by_role("navigation").get_by_role("link").all_inner_texts()
    assert links == ["Verdict", "Model", "Themes", "Portfolio", "Search"]
    assert page.locator("[data-view=portfolio] .warning").count() == 0
    assert_valid_layout(page, "report-walk-forward")


def test_monitoring_report_charts_flagged_entry_first(monitoring_report_path, page):
    page.goto(monitoring_report_path.as_uri())
    assert page.locator("h3").first.inner_text() == f"Cumulative rank IC of {MARKUP}/f2"
    assert_valid_layout(page, "monitor")
    assert page.locator(".chart svg").count() == 2
    page.select_option("select", "1")
    page.reload()
    assert page.locator("h3").first.inner_text().endswith("/f1")


def test_report_works_in_notebook_frame(opened_run, opened_report, page, tmp_path):
    path, head = tmp_path / "notebook.html", "<!doctype html><meta charset=utf-8>"
    path.write_text(head + opened_report._repr_html_(), "utf-8")
    page.goto(path.as_uri())
    frame = page.frame_locator("iframe")
    frame.locator("table.factors tbody a").first.press("Enter")
    assert frame.locator("dialog .formula-header").inner_text() == opened_run.factors["formula"][0]
    assert get_url(page) == path.as_uri()
