"""Splits the return and risk against the benchmark's weights into their sources.

Each bar's active weights earn the risk model's factor returns. `selection` is the rest of the
holdings' active return, and `trading` the rest of the portfolio's: costs, and fills at prices other
than the close. The sources therefore add up to the active return, and their risks to its deviation.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.market.panel import Grid
from goant.portfolio import risk
from goant.portfolio.risk import FACTORS, RiskModel

SOURCES = (*FACTORS, "industries", "selection", "trading")
type Table = NDArray[np.float64]


class Attribution(NamedTuple):
    """One portfolio's daily sources.

    Attributes:
        returns, variances: (days, `SOURCES`), realised returns and predicted variances.
        exposures: (`FACTORS`,), the mean active exposures.
        industry_weights, industry_returns: (industries,), the mean active weight and total return.
    """

    returns: Table
    variances: Table
    exposures: Table
    industry_weights: Table
    industry_returns: Table


def attribute_returns(
    model: RiskModel,
    first_row: int,
    active: Grid,
    stock_returns: Grid,
    day_starts: NDArray[np.intp],
    active_returns: Table,
) -> Attribution:
    """Attribute the daily `active_returns`.

    Args:
        active: (bars, symbols), the active weights at each close from `first_row` on.
        stock_returns: (bars, symbols), the returns of the bar after each of those.
        day_starts: The first row of `active` that belongs to each day.
    """
    rows, next_rows = slice(first_row, -1), slice(first_row + 1, None)
    style_exposures = np.einsum("ktj,tj->tk", model.exposures[:, rows], active)
    exposures = np.column_stack([active.sum(axis=1, dtype=float), style_exposures])
    industry_count = len(model.industries.names)
    industry_weights = np.array(
        [
            np.bincount(codes, weights, industry_count)
            for codes, weights in zip(model.industries.codes[rows], active, strict=True)
        ]
    )
    industry_returns = industry_weights * model.industry_returns[next_rows]
    returns, variances = np.zeros((2, len(active), len(SOURCES)))
    returns[:, :-3] = exposures * model.factor_returns[next_rows]
    returns[:, -3] = industry_returns.sum(axis=1)
    returns[:, -2] = np.vecdot(active, stock_returns) - returns.sum(axis=1)
    loadings = model.loadings[rows]
    variances[:, :-3] = exposures * np.matvec(loadings, np.vecmat(exposures, loadings))
    variances[:, -3] = np.vecdot(industry_weights**2, model.industry_variance[rows])
    variances[:, -2] = np.vecdot(active**2, model.specific_variance[rows])
    variances[:, -2] += (risk.SCORE_VOLATILITY * np.vecdot(active, model.signal[rows])) ** 2
    variances[:, -2] += (np.vecdot(model.components[:, rows], active) ** 2).sum(axis=0)
    returns, variances = (np.add.reduceat(table, day_starts) for table in (returns, variances))
    returns[:, -1] = active_returns - returns.sum(axis=1)
    means = exposures.mean(axis=0), industry_weights.mean(axis=0)
    return Attribution(returns, variances, *means, industry_returns.sum(axis=0))


def compute_risk_shares(
    returns: Table, variances: Table, days_per_year: float
) -> tuple[Table, ...]:
    """Return each source's share of the realised and of the predicted annual tracking error."""
    deviations = returns - returns.mean(axis=0)
    covariances = deviations.sum(axis=1) @ deviations / max(len(returns) - 1, 1)
    return tuple(
        shares * np.sqrt(days_per_year / shares.sum()) if shares.sum() > 1e-24 else 0 * shares
        for shares in (covariances, variances.mean(axis=0))
    )


def build_attribution_tables(
    phases: list[Attribution], names: tuple[str, ...], days_per_year: float, year_count: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row per source and a row per industry in `names`, as means over `phases`."""
    mean = Attribution._make(np.mean(field, axis=0) for field in zip(*phases, strict=True))
    shares = [compute_risk_shares(p.returns, p.variances, days_per_year) for p in phases]
    realised, predicted = np.mean(shares, axis=0)
    sources = {
        "source": SOURCES,
        "exposure": np.append(mean.exposures, [np.nan] * (len(SOURCES) - len(FACTORS))),
        "return": mean.returns.sum(axis=0) / year_count,
        "risk": realised,
        "predicted_risk": predicted,
    }
    industries = pd.DataFrame({"industry": names, "active_weight": mean.industry_weights})
    industries["return"] = mean.industry_returns / year_count
    industries = industries[(mean.industry_weights != 0) & (len(names) > 1)]
    return pd.DataFrame(sources), industries.sort_values("return", ignore_index=True)
