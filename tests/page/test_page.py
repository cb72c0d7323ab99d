"""End-to-end tests of the web page: long scenarios in each browser, against one real server."""

import re
import shutil
import zipfile

import pandas as pd
import pytest

from goant.market.intraday.simulator import simulate_intraday
from goant.market.simulator import simulate_market
from tests.page.browser import assert_valid_layout, get_url, go_back, sign_in
from tests.page.user import User
from tests.server.server import FAULT_INJECTION_COMMAND, Server

pytestmark = pytest.mark.xdist_group("page")
RUN_NAME = '沪深300 </script><img id=injected src=x onerror="alert(1)"> =1+1'
SIDE_TABLE_NAME = "<i id=injected>行业.csv"
HAS_AUDIT_RESPONSE = """() =>
    performance.getEntriesByType("resource").some(({ name }) => name.includes("v1/audits"))"""
TRANSLATE_MESSAGES = """async (response) =>
    (await import("#page/api/messages.js")).translateMessages(response)"""
# Sends the next request that starts a run, and then drops its response.
LOSE_NEXT_REPLY = """() => {
    const sendRequest = fetch;
    window.fetch = async (url, options) => {
        const response = await sendRequest(url, options);
        if (!url.startsWith("v1/runs?check")) return response;
        throw new TypeError("The connection was lost.");
    };
}"""


@pytest.fixture(scope="module")
def server(market_file, finished_run, tmp_path_factory):
    """It starts with the run `external`, whose data is outside the data directory."""
    data, runs = tmp_path_factory.mktemp("page-data"), tmp_path_factory.mktemp("page-runs")
    shutil.copy(market_file, data / "market.parquet")
    shutil.copytree(finished_run.path, runs / "external")
    arguments = "--no-dashboard", "--threads", 1
    with Server(data, runs, *arguments, command=FAULT_INJECTION_COMMAND) as server:
        yield server


@pytest.fixture
def user(page, server):
    sign_in(page, server)
    page.get_by_role("heading", name="Runs").wait_for()
    yield User(page, server)
    server.unpause_searches()
    allowed_prefixes = f"{server.url}/", f"blob:{server.url}/"
    assert [
        u for u in page.requested if not u.startswith(allowed_prefixes) or server.token in u
    ] == []


@pytest.fixture
def name(browser):
    """The browser's name, which keeps apart what the two browsers store on the server."""
    return browser.browser_type.name


def simulate_own_market(name, seed, **options):
    """The ledger counts openings per data set, so each scenario and browser has its own."""
    market = simulate_market(seed=seed + (name == "firefox"), strength=0.12, **options)
    symbol_index = market["symbol"].factorize()[0]
    return market.assign(in_large=symbol_index < 30, in_small=symbol_index >= 15)


def write_stock_files(market, directory):
    directory.mkdir()
    for symbol, rows in market.groupby("symbol"):
        rows.drop(columns="symbol").to_csv(directory / f"{symbol}.csv", index=False)
    return sorted(directory.iterdir())


def read_live_counts(page):
    """Return the evaluations that the meter, the tile and the bars show at one instant."""
    texts = page.evaluate("""() => [
        document.querySelector(".meter").innerText.split(" ")[0],
        [...document.querySelectorAll(".tile")]
            .find((tile) => tile.innerText.startsWith("Evaluations"))
            .querySelector("strong").innerText,
        ...[...document.querySelectorAll(".bar-list li > b")].map((count) => count.innerText),
    ]""")
    meter, tile, *bars = map(int, texts)
    return meter, tile, sum(bars)


def upload_market(user, name, market, directory):
    """Upload per-stock files as one data set, and select it with a side table in a new run."""
    user.click_link("Data")
    paths = write_stock_files(market, directory / "old")
    user.choose_files(user.page.get_by_role("button", name="Upload files…"), paths)
    user.get_field("Data set name").fill(name)
    user.click_button("Upload")
    user.wait_for_text(f"Uploaded {name}.")
    assert_valid_layout(user.page, "data")
    user.open_view("Start a run on it", submit_label="Start the run")
    assert user.get_field("Data").input_value() == name
    groups = pd.DataFrame({"symbol": market["symbol"].unique()})
    groups["board"] = [f"board{index % 3}" for index in groups.index]
    groups.to_csv(side_table := directory / f"{name}{SIDE_TABLE_NAME}", index=False)
    user.upload_into_field("Side tables", side_table)
    user.page.locator(".audit dd", has_text="industry, board").wait_for()
    return side_table.name


def correct_settings_and_start_run(user):
    """Each mistake is shown at its field and creates no run. A lost reply creates one run."""
    page, run_count = user.page, user.server.count_runs()
    user.fill_fields({"Universe": "in_small", "Name": RUN_NAME, "Budget": 60, "Round width": 5})
    user.fill_fields({"Universe": "in_large", "Entry price": "close"})
    for label, wrong, right, cause in [
        ("Entry lag", 0, 1, "from 1 to 100"),
        ("Neutralise", "bord", "board", "“Neutralise” must name a column"),
        ("Horizon", 900, 3, "a horizon of 900"),
    ]:
        user.fill_fields({label: wrong})
        for summary in page.locator("form details[open] > summary").all()[::-1]:
            summary.click()
        user.click_button("Start the run")
        error = user.read_form_error()
        assert (cause in error, "--" in error) == (True, False), error
        assert user.get_field(label).evaluate("field => field === document.activeElement")
        assert_valid_layout(page, "new-run")
        user.fill_fields({label: right})
    assert user.server.count_runs() == run_count

    page.evaluate(LOSE_NEXT_REPLY)
    user.click_button("Start the run")
    assert "did not reply" in user.read_form_error()
    page.reload()
    assert user.get_field("Name").input_value() == RUN_NAME
    user.click_button("Start the run")
    run_id = user.wait_for_run_id()
    assert user.server.count_runs() == run_count + 1
    return run_id


def follow_work_across_restart(user, run_id):
    """A live run and a permutation test survive Back, reload and a restart of the server."""
    page, server = user.page, user.server
    server.pause_searches(30)
    user.open_view("Permutation test", submit_label="Start the test")
    user.fill_fields({"Repeats": 1})
    job_id = user.start_job("Start the test")
    user.wait_for_text("0 of 1")
    job_url = get_url(page)

    user.open_view("Edit and rerun", submit_label="Start the run")
    assert user.get_field("Universe").input_value() == "in_large"
    user.fill_fields({"Objective": "yield", "Name": "rerun", "Radius": 0.9})
    user.click_button("Start the run")
    rerun_id = user.wait_for_run_id()
    page.locator(".bar-list").wait_for()
    assert len(set(read_live_counts(page))) == 1
    user.wait_for_text("30 of 60 evaluations")
    page.reload()
    line = page.locator("figure", has_text="Yield over the budget").locator("path.line")
    history = server.http.get(f"/v1/runs/{rerun_id}/history").json()
    assert len(re.findall("[ML]", line.get_attribute("d"))) >= len(history) > 1
    assert read_live_counts(page) == (30, 30, 30)
    assert_valid_layout(page, "live")
    user.click_button("Cancel the run")
    user.click_button("Resume")
    user.wait_for_text("30 of 60 evaluations")

    go_back(page)
    go_back(page)
    assert get_url(page) == job_url
    user.wait_for_text("0 of 1")
    page.reload()
    user.wait_for_text("0 of 1")
    server.stop()
    user.wait_for_text("The server is unreachable. Retrying…")
    server.unpause_searches()
    server.start()
    result = user.wait_for_result(job_id)
    user.ignore_failed_requests()
    assert page.inner_text(".verdict h2") == result["verdict"]
    assert server.get_run(run_id)["luck"] == result
    assert_valid_layout(page, "permutation-test")
    rerun = server.wait_for_end(rerun_id)
    settings = rerun["settings"]
    assert (rerun["spent"], settings["objective"], settings["options"]["radius"]) == (
        60,
        "yield",
        0.9,
    )
    assert (settings["neutralize"], settings["horizon"]) == (["board"], 3)
    assert server.http.get(f"/v1/runs/{rerun_id}/history").json()[: len(history)] == history


def open_holdout_beside_stale_tab(user, run_id):
    user.open_view("Holdout", submit_label="Open the holdout…")
    stale_user = User(user.page.context.new_page(), user.server)
    sign_in(stale_user.page, user.server)
    stale_user.open_view(RUN_NAME, "Holdout", submit_label="Open the holdout…")
    user.page.bring_to_front()
    user.click_button("Open the holdout…")
    assert_valid_layout(user.page, "confirmation")
    user.click_button("Not now")
    assert user.server.get_run(run_id)["holdout_openings"] == 0
    holdout = user.complete_job("Open the holdout…", "Open the holdout")
    assert user.page.inner_text(".verdict h2") == holdout["verdict"]
    assert_valid_layout(user.page, "holdout")

    stale_user.page.bring_to_front()
    stale_user.click_button("Open the holdout…")
    stale_user.click_button("Open the holdout")
    stale_user.wait_for_text("did not open it again")
    stale_user.wait_for_text("holdout opened once")
    stale_user.page.close()
    assert user.server.get_run(run_id)["holdout_openings"] == 1


def replace_market_with_archive(user, name, market, directory):
    with zipfile.ZipFile(directory / "new.zip", "w") as archive:
        for path in write_stock_files(market, directory / "new"):
            archive.write(path, f"new/{path.name}")
    user.click_link("Data")
    row = user.page.locator("tr", has=user.page.get_by_text(name, exact=True))
    user.choose_files(row.get_by_role("button", name="Replace…"), directory / "new.zip")
    user.wait_for_text("stays on the server for 2 runs")
    user.click_button("Replace")
    user.wait_for_text(f"Uploaded {name}.")


def compute_orders(user, market, directory):
    last_date, symbol = str(market["date"].max())[:10], market["symbol"].iloc[0]
    holdings_path = directory / f"holdings-{directory.name}.csv"
    holdings_path.write_text(f"symbol,shares,cash\n{symbol},700,1000000\n")
    user.open_view("Orders", submit_label="Compute the orders")
    user.upload_into_field("Holdings", holdings_path)
    user.fill_fields({"Top": 5})
    user.start_job("Compute the orders")
    assert "--" not in user.read_form_error()
    user.page.get_by_role("button", name=f"Set As of to {last_date}").first.click()
    targets = user.complete_job("Compute the orders")
    assert targets["date"] == last_date
    assert {row["symbol"]: row["held"] for row in targets["holdings"] if row["held"]} == {
        symbol: 700
    }
    orders = pd.read_csv(user.download_file("orders.csv", directory))
    expected = {row["symbol"]: row["order"] for row in targets["holdings"] if row["order"]}
    assert dict(zip(orders["symbol"], orders["order"], strict=True)) == expected
    assert user.page.locator(".orders tbody tr").count() == len(targets["holdings"]) >= 5
    assert_valid_layout(user.page, "orders")


def adopt_and_monitor_run(user, name, last_date):
    user.click_link("Add to a library")
    user.get_field("Library name").fill(name)
    user.click_button("Choose its entries")
    user.fill_fields({"Include": "factors", "Top": 2})
    first_entry, second_entry = user.complete_job("Add to the library")["added"]
    assert first_entry["name"].startswith(f"{RUN_NAME}/")
    user.click_link("Entries")
    user.get_field(f"Select entry {first_entry['id']}").check()
    user.click_button("Retire selected…")
    user.get_field("Reason").fill("<b id=injected>crowded")
    user.click_button("Retire")
    user.wait_for_text("<b id=injected>crowded")
    assert_valid_layout(user.page, "library")
    entries = user.server.http.get(f"/v1/libraries/{name}").json()
    assert [entry["id"] for entry in entries] == [second_entry["id"]]
    user.open_view("Monitor", submit_label="Run the monitor")
    monitoring = user.complete_job("Run the monitor")
    assert (monitoring["last_date"], len(monitoring["entries"])) == (last_date, 1)
    user.wait_for_text(monitoring["verdict"]["headline"])
    assert_valid_layout(user.page, "monitor")


def test_user_gets_from_files_to_orders(user, name, tmp_path_factory):
    page, server, directory = user.page, user.server, tmp_path_factory.mktemp(name)
    market = simulate_own_market(name, 50, symbols=40, days=360)
    old_market = market[market["date"] <= sorted(market["date"].unique())[-30]]
    side_table = upload_market(user, name, old_market, directory)
    run_id = correct_settings_and_start_run(user)
    page.locator(".verdict").first.wait_for()
    run = server.get_run(run_id)
    stored = {"universe": "in_large", "entry_price": "close", "joins": [side_table], "horizon": 3}
    assert stored.items() <= run["settings"].items()
    assert (run["name"], run["spent"], run["data"]["symbols"]) == (RUN_NAME, 60, 30)
    assert RUN_NAME in page.inner_text("h1")
    assert_valid_layout(page, "finished")

    follow_work_across_restart(user, run_id)
    open_holdout_beside_stale_tab(user, run_id)
    replace_market_with_archive(user, name, market, directory)

    user.open_view("Runs", RUN_NAME, "Backtest", submit_label="Run the backtest")
    user.wait_for_text("still reads the content that it started with")
    user.fill_fields(
        {"Window": "holdout", "Portfolio rule": "top-k", "Top": 8, "Commission": "0.1%"}
    )
    backtest = user.complete_job("Run the backtest", "Open the holdout")
    assert {"window": "holdout", "top": 8, "commission": 0.001}.items() <= backtest[
        "settings"
    ].items()
    assert backtest["last"] == str(old_market["date"].max())[:10]
    user.wait_for_text("holdout opened 2 times")
    assert_valid_layout(page, "backtest")
    compute_orders(user, market, directory)

    user.open_view("Export", submit_label="Export")
    user.complete_job("Export")
    compile(user.download_file("factors.py", directory).read_text(), "factors.py", "exec")
    user.fill_fields({"Format": "csv"})
    user.complete_job("Export")
    numbers = pd.read_csv(user.download_file("factors.csv", directory))["number"]
    assert list(numbers) == [factor["number"] for factor in run["factors"]]
    user.open_view("Report file", submit_label="Write the report")
    user.fill_fields({"Tear sheets": 0})
    user.complete_job("Write the report")
    assert run["factors"][0]["formula"] in user.download_file("report.html", directory).read_text()

    user.click_link("Trials")
    user.click_link("Next")
    user.wait_for_text("51 to 60 of 60")
    page.reload()
    user.wait_for_text("51 to 60 of 60")
    assert_valid_layout(page, "trials")
    user.click_link("Settings")
    user.wait_for_text(run["digest"])
    adopt_and_monitor_run(user, name, str(market["date"].max())[:10])

    user.click_link("Data")
    page.locator("tr", has_text=side_table).get_by_role("button", name="Delete…").click()
    user.click_button("Delete")
    page.locator("tr", has_text=side_table).wait_for(state="detached")
    assert side_table in server.get_run(run_id)["retired_inputs"]
    user.open_view("Runs", RUN_NAME, "Edit and rerun", submit_label="Start the run")
    user.wait_for_text(f"data sets do not include {side_table}")
    user.click_link("Jobs")
    user.wait_for_text(f"Run {RUN_NAME}")
    user.click_link("Backtest")
    page.locator(".job svg").first.wait_for()


def test_user_scores_formulas_and_uses_each_search_tool(user, name, tmp_path):
    page, server = user.page, user.server
    user.open_view("Formulas", submit_label="Score the formulas")
    lines = "反转: -ts_pct(close, 5)\n\n均值: ts_mean(clos, 5)\nrank(volume,)\nts_std(returns, 20)"
    user.fill_fields({"Data": "market.parquet", "Formulas": lines})
    user.open_view("Refine a formula", submit_label="Refine")
    go_back(page)
    assert user.get_field("Formulas").input_value() == lines
    result = user.complete_job("Score the formulas")
    assert [factor["name"] for factor in result["report"]["factors"]] == ["反转", "f4"]
    page.reload()
    errors = page.locator(".line-errors li")
    errors.first.wait_for()
    assert errors.get_by_role("button").all_inner_texts() == ["Line 3", "Line 4"]
    assert errors.locator("mark").all_inner_texts() == ["c", ")"]
    assert f"{abs(result['report']['factors'][0]['rank_ic']):.3f}" in page.inner_text(".job")
    assert_valid_layout(page, "formulas")
    user.click_button("Line 3")
    assert user.get_field("Formulas").evaluate("f => f.selectionStart") == lines.index("clos,")

    user.open_view("Trading rule", submit_label="Evolve a rule")
    user.fill_fields(
        {"Symbol": "SIM0002", "Style": "arithmetic", "Population": 10, "Generations": 2}
    )
    rule = user.complete_job("Evolve a rule")
    assert (rule["symbol"], rule["settings"]["style"]) == ("SIM0002", "arithmetic")
    assert "“Open the holdout” trades it" in page.inner_text(".verdict")
    assert_valid_layout(page, "rule")

    user.open_view("Refine a formula", submit_label="Refine")
    user.fill_fields({"Formula": "-Mean($close, 5) / $close", "Dialect": "qlib", "Budget": 4})
    refinement = user.complete_job("Refine")
    assert server.get_run(refinement["run"])["spent"] == refinement["spent"] > 0
    assert_valid_layout(page, "refinement")

    user.open_view("New run", "Compare methods", submit_label="Compare")
    user.fill_fields({"Methods": "random, gp", "Seeds": "7", "Budget": 10, "Objective": "yield"})
    comparison = user.complete_job("Compare")
    assert [(run["arm"], run["seed"]) for run in comparison["runs"]] == [("random", 7), ("gp", 7)]
    assert "holdout sealed" in page.inner_text(".job")
    assert_valid_layout(page, "comparison")
    user.click_button("Extend")
    user.fill_fields({"Methods": "random, gp, autoalpha", "Rescore": True})
    extended = user.complete_job("Compare")
    assert [run["arm"] for run in extended["runs"]] == ["random", "gp", "autoalpha"]
    assert (extended["comparison"], user.get_last_request()["rescore"]) == (
        comparison["comparison"],
        True,
    )

    user.open_view("Walk-forward", submit_label="Start the walk-forward")
    user.fill_fields({"Budget": 10, "Objective": "yield", "Step length": "1y", "Method": "random"})
    user.click_button("Start the walk-forward")
    walk_forward = server.wait_for_end(user.wait_for_run_id())
    assert (walk_forward["status"], walk_forward["walk_forward"]["step"]) == ("finished", "1y")
    page.locator(".verdict").first.wait_for()
    assert_valid_layout(page, "walk-forward")


def test_user_applies_remedy_and_reruns_failed_run(user, name, tmp_path):
    page, server = user.page, user.server
    market = simulate_own_market(name, 60, symbols=30, days=120)
    market.assign(行业="银行").to_csv(tmp_path / f"{name}.csv", index=False, encoding="gbk")
    simulate_intraday(market).to_parquet(tmp_path / f"{name}-bars.parquet")
    user.open_view("Data", "Check data", submit_label="Check and keep the result")
    user.upload_into_field("Data", tmp_path / f"{name}.csv")
    user.click_button("Set Text encoding to gbk")
    user.ignore_failed_requests()
    user.wait_for_text("The audit found nothing that stops a search.")
    user.fill_fields({"Write a clean table": True})
    user.complete_job("Check and keep the result")
    assert len(pd.read_parquet(user.download_file("clean.parquet", tmp_path))) == len(market)
    assert_valid_layout(page, "check")

    user.open_view("Formulas", submit_label="Score the formulas")
    user.upload_into_field("Intraday data", tmp_path / f"{name}-bars.parquet")
    user.fill_fields({"Formulas": "day_std(returns)", "Universe": "in_small"})
    report = user.complete_job("Score the formulas")["report"]
    assert (user.get_last_request()["encoding"], report["data"]["symbols"]) == ("gbk", 15)

    body = {"universe": "<b id=injected>没有", "budget": 10, "objective": "yield"}
    failed_id = server.submit_run(name=f"broken in {name}", **body)
    user.click_link("Runs")
    user.click_link(f"broken in {name}")
    user.wait_for_text("The run failed")
    assert re.search("“Universe”.*<b id=injected>没有", page.inner_text(".verdict"))
    assert_valid_layout(page, "failed")
    user.open_view("Edit and rerun", submit_label="Start the run")
    user.fill_fields({"Universe": "all", "Name": f"fixed in {name}", "Continue from": "external"})
    user.click_button("Start the run")
    assert "Continue from" in user.read_form_error()  # Its data is outside the data directory.
    user.fill_fields({"Continue from": ""})
    user.get_field("Budget").press("Enter")
    fixed = server.wait_for_end(user.wait_for_run_id())
    assert (fixed["status"], fixed["spent"], fixed["datasets"]) == (
        "finished",
        10,
        ["market.parquet"],
    )

    user.click_link("Runs")
    for run_name in (fixed["name"], "external"):
        user.get_field(f"Compare {run_name}").check()
    assert_valid_layout(page, "runs")
    user.click_button("Compare")
    cells = page.locator("tr", has=page.get_by_text("Yield", exact=True)).locator("td")
    cells.first.wait_for()
    yields = [f"{run['yield']:.1f}" for run in (fixed, server.get_run("external"))]
    assert cells.all_inner_texts() == ["Yield", *yields]
    assert_valid_layout(page, "compare")
    go_back(page)
    user.click_link(f"broken in {name}")
    user.click_button("Delete…")
    user.click_button("Delete")
    page.get_by_role("heading", name="Runs").wait_for()
    assert server.http.get(f"/v1/runs/{failed_id}").status_code == 404


def test_formulas_view_of_run_uses_its_settings_and_opens_no_holdout(user, name):
    market = simulate_own_market(name, 70, symbols=30, days=160)
    market.to_parquet(user.server.data / f"sealed-{name}.parquet")
    dates = sorted(market["date"].astype(str).str[:10].unique())
    settings = {"universe": "in_small", "holdout_from": dates[90], "entry_price": "close"}
    body = {"data": f"sealed-{name}.parquet", "budget": 10, "objective": "yield", **settings}
    run_id = user.server.wait_for_end(user.server.submit_run(**body))["id"]
    user.open_view(run_id, "Try a formula", submit_label="Score the formulas")
    user.fill_fields({"Formulas": "-ts_pct(close, 5)"})
    report = user.complete_job("Score the formulas")["report"]
    assert settings.items() <= user.get_last_request().items()
    assert report["data"]["development"]["last"] == dates[89]

    user.page.evaluate("performance.clearResourceTimings()")
    user.fill_fields({"Holdout from": dates[140]})
    user.page.wait_for_function(HAS_AUDIT_RESPONSE)
    user.page.locator(".audit dd", has_text=f"from {dates[90]}").wait_for()
    holdout = user.server.http.post(f"/v1/runs/{run_id}/holdout").json()
    assert holdout["ledger"]["holdout_openings"] == 1

    body["holdout_from"] = str(pd.Timestamp(dates[-1]) + pd.Timedelta(days=1))[:10]
    unsplit_id = user.server.wait_for_end(user.server.submit_run(**body))["id"]
    user.click_link("Runs")
    user.click_link(unsplit_id)
    user.page.locator(".verdict").first.wait_for()
    assert not re.search(r"\bsealed(?!-)", user.page.inner_text("main").lower())
    assert user.page.locator(".view-tabs").get_by_text("Holdout").count() == 0


def test_messages_name_fields_and_views_instead_of_flags_and_commands(user):
    expected = {
        "Pass --universe in_csi300 or --holdout-from 2022-01-01.": (
            "Set “Universe” in_csi300 or “Holdout from” 2022-01-01."
        ),
        "Add it with `--join`, or name it with --field pe:none.": (
            "Add it with “Side tables”, or name it with “More fields” pe:none."
        ),
        "entry_lag=0 is invalid. `goant walk-forward --holdout` tests it.": (
            "“Entry lag” 0 is invalid. The Walk-forward view with “Open the holdout” tests it."
        ),
        "If they ran out of memory, lower --threads.": (
            "If they ran out of memory, lower the server's option --threads."
        ),
        "Unknown field at position 3:\n  a --horizon + entry_lag\n    ^": (
            "Unknown field at position 3:\n  a --horizon + entry_lag\n    ^"
        ),
    }
    responses = {"warnings": list(expected), "request": {"error": "--horizon"}}
    translated = user.page.evaluate(TRANSLATE_MESSAGES, responses)
    assert translated == responses | {"warnings": list(expected.values())}


def test_page_signs_in_and_out(server, page):
    user = User(page, server)
    sign_in(page, server, "wrong")
    user.wait_for_text("did not accept that token")
    user.ignore_failed_requests()
    assert_valid_layout(page, "sign-in")
    user.get_field("Token").fill(server.token)
    user.get_field("Token").press("Enter")
    user.click_button("Sign out")
    page.reload()
    user.get_field("Token").wait_for()
    assert server.token not in server.log


def test_page_is_public_and_report_requires_token(server):
    with server.create_client(None) as client:
        assert client.get("/v1/runs/external/report").status_code == 401
        policy = client.get("/").raise_for_status().headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_report_reads_no_data_outside_data_directory(server, market_file):
    response = server.http.get("/v1/runs/external/report", params={"format": "json"})
    report_data = response.json()
    assert report_data["factors"]
    assert "windows" not in report_data
    assert "not in the server's data directory" in report_data["warnings"][0]
    assert str(market_file.parent) not in response.text
