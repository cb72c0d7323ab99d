"""Factories of trials with specified scores, descriptors and signals."""

import numpy as np

from goant.evaluation.result import Evaluation, Metrics
from goant.formula.parser import parse
from goant.formula.tree import make_call, make_field
from goant.search.trial import Proposal, Trial
from tests.markets import get_small_context


def create_trial(number, score=1.0, descriptor=(0.0,) * 6, sketch=None, rejected_by=None):
    formula = make_call("ts_mean", make_field("returns"), params=(number + 1,))
    sketch = np.zeros(8, np.int8) if sketch is None else sketch
    evaluation = Evaluation(
        formula, Metrics(score=score), descriptor, rejected_by, (), np.zeros(3, np.float32), sketch
    )
    return Trial(number, Proposal(formula, "explorer"), evaluation)


def compute_sketch(text):
    return get_small_context().development.evaluate(parse(text)).sketch
