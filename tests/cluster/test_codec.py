import pickle
from dataclasses import replace
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from goant.archive.view import Cell, Elite, MapView
from goant.cluster import codec
from goant.cluster.codec import DeltaCodec, encode_message
from goant.cluster.evaluator_actor import EvaluatorSpec
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.result import Metrics
from goant.formula.parser import parse
from goant.runs.preparation import resolve_settings
from tests.markets import get_small_context

FORMULA = parse("-ts_corr(high, volume, 10) * rank(close)")


def create_cell(number):
    return Cell((float(number),), Elite(number, FORMULA, 1.0, Metrics(), (), False))


@given(st.lists(st.lists(st.integers(0, 7)), max_size=12), st.sampled_from([0, 1000, 10**9]))
def test_decode_restores_any_sequence_of_views(updates, max_memo_bytes):
    sender, receiver = DeltaCodec(), DeltaCodec()
    cells = [create_cell(number) for number in range(8)]
    for indices in updates:
        for index in indices:
            cells[index] = replace(cells[index], visits=cells[index].visits + 1)
        view = MapView(tuple(cells[: len(indices) + 3]), 1.0)
        for message in (view, "no cells", [view, cells[0], MapView((cells[0], cells[0]), 2.0)]):
            with patch.object(codec, "_MAX_MEMO_BYTES", max_memo_bytes):
                assert receiver.decode(sender.encode(message)) == message


def test_encode_omits_unchanged_cells():
    sender, cells = DeltaCodec(), tuple(create_cell(number) for number in range(100))
    first_message = sender.encode(MapView(cells, 1.0))
    sender.encode("a call between two views")
    assert len(sender.encode(MapView((*cells, create_cell(100)), 1.0))) < len(first_message) / 4


def test_spec_key_depends_only_on_scoring_settings():
    def get_key(**settings):
        return EvaluatorSpec.from_evaluator(
            Evaluator(get_small_context().panel, resolve_settings(settings))
        ).key

    assert get_key() == get_key(seed=2, method="random", budget=9) != get_key(horizon=2)


def test_encode_copies_mutable_values():
    values = {"a"}
    message = DeltaCodec().encode(values)
    values.add("b")
    assert DeltaCodec().decode(message) == {"a"}


def test_encode_message_round_trips_evaluation():
    sent = get_small_context().development.evaluate(FORMULA, orient=True)
    received = pickle.loads(encode_message(sent))
    assert (received.formula, received.metrics) == (sent.formula, sent.metrics)
    assert received.formula.args == sent.formula.args
    assert received.sketch.tobytes() == sent.sketch.tobytes()
