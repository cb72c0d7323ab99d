"""Shaped genes: window statistics of financially meaningful series.

Most nodes of a uniformly sampled tree are meaningless arithmetic. A gene starts from a standard
quantity (a return, the overnight gap, the close's position in the range, a change in volume, a
book's imbalance), so a larger fraction of a small budget is spent on real signals.
"""

from random import Random

from goant.formula.grammar import WINDOWS, Grammar
from goant.formula.parser import parse
from goant.formula.tree import Formula, make_call, make_field
from goant.formula.vocabulary import NONE, PRICE

_BAR_FIELDS = frozenset({"open", "high", "low", "close", "vwap"})
_BAR_SERIES = (
    "open / ts_delay(close, 1)",
    "close / open",
    "high / low",
    "high / open",
    "low / open",
    "high / close",
    "low / close",
    "close / vwap",
    "open / vwap",
    "high / vwap",
    "low / vwap",
    "(close - low) / (high - low)",
    "(vwap - low) / (high - low)",
    "(close - open) / (high - low)",
    "high / max(close, open)",
    "low / min(close, open)",
    "ts_pct(high, 1)",
    "ts_pct(low, 1)",
    "ts_pct(vwap, 1)",
    "abs(returns)",
    "abs(returns) / amount",
    "returns * turnover",
    "returns * amount",
    "close * volume",
)
_STATISTICS = (
    *("ts_mean", "decay_linear", "ts_ema", "ts_median", "ts_quantile", "ts_min", "ts_max"),
    *("ts_std", "ts_mad", "ts_skew", "ts_kurt", "ts_zscore", "ts_rank", "ts_argmax", "ts_argmin"),
    *("ts_slope", "ts_rsquare", "ts_resid", "ts_delta"),
)
_PAIRED_STATISTICS = ("ts_corr", "ts_corr", "ts_cov", "ts_beta")
_MAX_ATTEMPTS = 50


class GeneSampler:
    """Samples genes over the fields of the grammar's vocabulary."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        candidates = [parse(text) for text in _BAR_SERIES]
        for name, unit in sorted(grammar.vocabulary.fields.items()):
            if name in _BAR_FIELDS:
                continue
            leaf = make_field(name)
            candidates.append(leaf)
            if unit == PRICE:
                candidates.append(make_call("div", leaf, make_field("close")))
            elif unit != NONE:
                candidates.append(make_call("ts_pct", leaf, params=(1,)))
                candidates.append(make_call("div", leaf, make_call("ts_mean", leaf, params=(20,))))
        series = list(filter(self._is_scale_free, candidates))
        price_series = [s for s in series if set(s.fields) <= {*_BAR_FIELDS, "returns"}]
        other_series = [s for s in series if s not in price_series]
        # The groups are sampled equally: prices give more series, but not more information.
        self._series_groups = [group for group in (price_series, other_series) if group]
        # Fields such as prices, which are comparable only with their own history.
        self._levels = [leaf for leaf in grammar.leaves if not self._is_scale_free(leaf)]

    def sample_gene(self, rng: Random) -> Formula:
        """Return a valid gene, or a plain tree if `_MAX_ATTEMPTS` samples are all invalid."""
        for _ in range(_MAX_ATTEMPTS):
            if gene := self._grammar.accept_formula(self._sample_candidate(rng)):
                return gene
        return self._grammar.sample(rng)

    def sample_quantity(self, rng: Random) -> Formula:
        """Return a scale-free series, its cross-sectional rank, or a level."""
        variate = rng.random()
        if self._levels and (variate < 0.15 or not self._series_groups):
            return rng.choice(self._levels)
        series = rng.choice(rng.choice(self._series_groups))
        return make_call("rank", series) if variate > 0.6 else series

    def sample_statistic(self, operand: Formula, rng: Random) -> Formula:
        return self._apply_operator(rng.choice(_STATISTICS), rng, operand)

    def sample_paired_statistic(self, operand: Formula, rng: Random) -> Formula:
        """Return a correlation, covariance or beta of `operand` and a sampled quantity."""
        other = self.sample_quantity(rng)
        if rng.random() < 0.15:
            other = make_call("ts_delay", other, params=(1,))
        op = rng.choice(_PAIRED_STATISTICS)
        return self._apply_operator(op, rng, *rng.sample([operand, other], 2))

    def _sample_candidate(self, rng: Random) -> Formula:
        quantity, variate = self.sample_quantity(rng), rng.random()
        if variate < 0.40:
            return self.sample_statistic(quantity, rng)
        if variate < 0.75:
            return self.sample_paired_statistic(quantity, rng)
        if variate < 0.85:
            return self.sample_statistic(self.sample_statistic(quantity, rng), rng)
        if variate < 0.92:
            return self.sample_statistic(make_call("mul", quantity, self.sample_quantity(rng)), rng)
        windows = sorted(rng.sample(WINDOWS, 2))
        op = rng.choice(("ts_mean", "ts_std", "ts_max"))
        return make_call("div", *(make_call(op, quantity, params=(w,)) for w in windows))

    def _apply_operator(self, op: str, rng: Random, *operands: Formula) -> Formula:
        return make_call(op, *operands, params=self._grammar.sample_params(rng, op))

    def _is_scale_free(self, formula: Formula) -> bool:
        dimension = self._grammar.infer_dimension(formula)
        return dimension is not None and dimension.scale_free
