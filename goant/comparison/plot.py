"""The plot of yield against evaluations, as an SVG that needs no script, font or other file."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import cycle, product
from math import ceil, floor, log10

import pandas as pd

from goant.comparison.statistics import compute_interval

_LEFT, _TOP, _WIDTH, _HEIGHT = 60, 70, 680, 340
_LINE_HEIGHT = 20
# Okabe and Ito's palette, which colour-blind readers can distinguish.
_COLORS = ("#0072b2", "#56b4e9", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#000", "#999")
_DASH_PATTERNS = ("none", "6 4", "2 3")


def render_yield_plot(title: str, caption: str, arms: Sequence[str], curves: pd.DataFrame) -> str:
    """Plot the mean yield of each of `arms`, with its 95% interval as a band.

    `curves` has the columns `arm`, `spent` and `yield`, and a row per seed and checkpoint.
    """
    mean_curves = {arm: _aggregate_seeds(curves[curves["arm"] == arm]) for arm in arms}
    all_points = pd.concat(mean_curves.values())
    x_ticks = _compute_ticks(all_points["spent"].max())
    y_ticks = _compute_ticks(all_points[["mean", "high"]].max(axis=None))

    def format_points(curve: pd.DataFrame, column: str) -> list[str]:
        xs = _LEFT + _WIDTH * curve["spent"] / x_ticks[-1]
        ys = _TOP + _HEIGHT * (1 - curve[column] / y_ticks[-1])
        return [f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True)]

    elements = [_render_text(_LEFT, 24, title, 'font-size="16" font-weight="bold"')]
    elements += [_render_text(_LEFT, 42, caption, 'font-size="10"')]
    elements += _render_axes(x_ticks, y_ticks)
    legend_y = _TOP + _HEIGHT + 2 * _LINE_HEIGHT
    line_styles = cycle(product(_DASH_PATTERNS, _COLORS))
    for (arm, curve), (dashes, color) in zip(mean_curves.items(), line_styles, strict=False):
        band = format_points(curve.dropna(), "high") + format_points(curve.dropna(), "low")[::-1]
        stroke = f'fill="none" stroke="{color}" stroke-width="2" stroke-dasharray="{dashes}"'
        legend_y += _LINE_HEIGHT
        elements += [
            f'<polygon points="{" ".join(band)}" fill="{color}" opacity="0.12"/>',
            f'<polyline points="{" ".join(format_points(curve, "mean"))}" {stroke}/>',
            f'<path d="M{_LEFT} {legend_y - 4}h28" {stroke}/>',
            _render_text(_LEFT + 36, legend_y, f"{arm} ({curve['mean'].iloc[-1]:.1f})"),
        ]
    view_box = f"0 0 {_WIDTH + 2 * _LEFT} {legend_y + _LINE_HEIGHT}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{view_box}" '
        f'font-family="sans-serif" font-size="12" role="img"><title>{escape(title)}</title>\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(elements) + "\n</svg>\n"
    )


def _aggregate_seeds(curves: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (spent, yields.mean(), *compute_interval(yields.to_numpy()))
        for spent, yields in curves.groupby("spent")["yield"]
    ]
    return pd.DataFrame(rows, columns=["spent", "mean", "low", "high"])


def _compute_ticks(max_value: float) -> list[float]:
    """Return ticks from 0 to at least `max_value`, in at most six round steps."""
    max_value = max_value or 1
    magnitude = 10.0 ** floor(log10(max_value / 6))
    step = next(magnitude * k for k in (1, 2, 5, 10, 20) if 6 * magnitude * k >= max_value)
    return [step * index for index in range(ceil(max_value / step) + 1)]


def _render_axes(x_ticks: Sequence[float], y_ticks: Sequence[float]) -> Iterator[str]:
    bottom, centered = _TOP + _HEIGHT, 'text-anchor="middle"'
    for tick in y_ticks:
        y = bottom - _HEIGHT * tick / y_ticks[-1]
        yield f'<path d="M{_LEFT} {y:.1f}h{_WIDTH}" stroke="#ddd"/>'
        yield _render_text(_LEFT - 8, y + 4, f"{tick:,.10g}", 'text-anchor="end"')
    for tick in x_ticks:
        x = _LEFT + _WIDTH * tick / x_ticks[-1]
        yield _render_text(x, bottom + 18, f"{tick:,.10g}", centered)
    yield _render_text(_LEFT + _WIDTH / 2, bottom + 38, "evaluations", centered)
    yield _render_text(_LEFT, _TOP - 8, "yield, development window")


def _render_text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>'
