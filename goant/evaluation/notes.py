"""The assumptions behind an evaluator's metrics, as sentences for the user."""

from goant.evaluation.costs import get_capital
from goant.evaluation.exposures import get_style_formula
from goant.evaluation.settings import ScoringSettings
from goant.market.panel import Panel
from goant.market.rules import describe_borrow_rate, has_borrow_cost


def build_scoring_notes(
    panel: Panel, settings: ScoringSettings, library_size: int
) -> tuple[str, ...]:
    rules = panel.rules
    portfolio = (
        "long minus short" if rules.short_sales else "the long leg's excess over the universe"
    )
    charges = "fees, tax" if any(rules.taxes.values()) else "fees"
    notes = [
        f"Returns are {portfolio}, rank-weighted and held {settings.horizon} "
        f"bar{'s' * (settings.horizon > 1)}. Net is after {charges}, "
        f"spread and impact on a capital of {get_capital(panel, settings):,.0f}.",
        f"Turnover is the portfolio share replaced per {'bar' if panel.intraday else 'day'}.",
    ]
    if settings.label:
        notes.insert(0, f"ICs are against the label {settings.label}; returns are the market's.")
    if "half_spread" not in panel.trading:
        notes.append("The data has no quotes, so the spread is an estimate.")
    if not panel.fields.keys() & {"amount", "volume"} and "ask_cost1" not in panel.trading:
        notes.append("The data has no volume, so no market impact is charged.")
    if has_borrow_cost(panel):
        notes.append(f"The market is {rules.name}. {describe_borrow_rate(panel)}")
    if panel.round_the_clock:
        notes.append("The bars run round the clock, so labels and positions cross midnight.")
    if panel.intraday and not rules.same_day_sale:
        shares = "A-shares" if rules.base == "cn" else "Shares"
        notes.append(
            f"{shares} bought today cannot be sold today: this assumes stock already held."
        )
    columns = {*panel.groups, *panel.fields}
    exposures = [
        name if name in columns else f"{name} (taken as {get_style_formula(panel, name)})"
        for name in settings.neutralize
    ]
    if library_size:
        exposures.append(f"{library_size} library factor{'s' * (library_size > 1)}")
    if exposures:
        notes.append(f"Every metric describes the signal's residual on {', '.join(exposures)}.")
    return tuple(notes)
