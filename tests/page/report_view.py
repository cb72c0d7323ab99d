"""Reads what a rendered report shows."""

import re

_LIST_ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
_LIST_UNSCALED_CHARTS = """charts => charts
    .filter(chart => chart.querySelectorAll(".y-tick").length < 3)
    .map(chart => chart.closest("figure").querySelector("h3").textContent)"""


def get_cell_texts(page, selector):
    return page.locator(f"table.factors {selector}").all_inner_texts()


def get_table_rows(page, container_selector):
    return page.locator(container_selector).locator("tbody tr").evaluate_all(_LIST_ROWS)


def parse_number(text):
    return float(re.sub(r"[^-.\d]", "", text.replace("\N{MINUS SIGN}", "-")))


def list_unscaled_charts(page):
    """Return the titles of the drawn charts whose vertical axis has under three ticks."""
    return page.locator(".chart svg").evaluate_all(_LIST_UNSCALED_CHARTS)


def get_contrast(element, color_property, background_element):
    """Return the WCAG contrast ratio of two opaque colors."""
    luminances = []
    for locator, name in ((element, color_property), (background_element, "backgroundColor")):
        color = locator.evaluate("(element, name) => getComputedStyle(element)[name]", name)
        channels = [
            int(x) / 255 for x in re.fullmatch(r"rgb\((\d+), (\d+), (\d+)\)", color).groups()
        ]
        linear = [x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in channels]
        luminances.append(0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05)
    return max(luminances) / min(luminances)
