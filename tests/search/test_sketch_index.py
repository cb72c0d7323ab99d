from random import Random

import numpy as np

from goant.evaluation.sketch import estimate_correlations
from goant.formula.grammar import Grammar
from goant.search.sketch_index import MAX_CORRELATION, SampledSketch, SketchIndex
from goant.search.strategy import PanelSummary
from goant.workers.prior import BroadPrior
from tests.markets import get_small_context


def test_index_finds_same_rows_as_full_comparison_after_removals():
    evaluator, rng = get_small_context().development, Random(0)
    grammar = Grammar(evaluator.panel.vocabulary)
    samplers = grammar.sample, BroadPrior(grammar, PanelSummary(700)).sample_formula
    formulas = [sample(rng) for sample in samplers for _ in range(200)]
    index, members, match_count = SketchIndex(), [], 0
    for evaluation in evaluator.evaluate_many(formulas):
        query = SampledSketch.from_sketch(evaluation.sketch)
        correlations = estimate_correlations(query.sketch, np.array(members))
        expected = np.flatnonzero(np.abs(correlations) >= MAX_CORRELATION).tolist()
        assert list(index.iter_correlated_rows(query)) == expected
        assert index.find_correlated_row(query) in (expected or [None])
        match_count += len(expected)
        index.append_sketch(query)
        members.append(query.sketch)
        if rng.random() < 0.2:
            index.remove_row(row := rng.randrange(len(members)))
            members[row] = members[-1]
            members.pop()
    assert match_count > 100
