"""The served page's own actions, which `benchmarks.report page` times from a run's report."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tests.page.browser import go_back


def list_page_actions(page: Any, run_name: str) -> dict[str, Callable[[], None]]:
    """Return the actions in order. Each returns once its result is on the Playwright `page`.

    Playwright runs in the measured thread, so the selectors are CSS, which cost it the least.
    """

    def follow_link(link_selector: str, result_selector: str) -> None:
        page.locator(link_selector).first.click()
        page.locator(result_selector).first.wait_for()

    def follow(link_selector: str, result_selector: str) -> Callable[[], None]:
        return partial(follow_link, link_selector, result_selector)

    def return_to_report() -> None:
        go_back(page)
        page.locator(".verdict").first.wait_for()

    return {
        "list the trials": follow(".view-tabs [href$=trials]", ".pagination [href*=offset]"),
        "go to the last trials": follow(".pagination a:last-child", ".pagination [href$=trials]"),
        "open the backtest form": follow(".view-tabs [href$=backtest]", "#field-window"),
        "type in a form": lambda: page.locator("#field-top").fill("30"),
        "return to the report's tab": follow(".view-tabs a", ".verdict"),
        "open the settings": follow(".view-tabs [href$=settings]", ".properties"),
        "go Back to the report": return_to_report,
        "edit and rerun": follow(".title [href*=copy]", "#field-budget"),
        "list the runs": follow(".top-bar [href$=runs]", ".list"),
        "open the run again": follow(f".list [title='{run_name}']", ".verdict"),
    }
