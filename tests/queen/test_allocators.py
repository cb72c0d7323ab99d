import json
from pkgutil import resolve_name

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.errors import SettingsError
from goant.queen.allocators import Apportioner, Ema, RoundRobin, Ucb
from goant.queen.factory import validate_allocator
from goant.queen.model.allocator import PlanAllocator
from goant.queen.model.card import SHIPPED_ADAPTER, SHIPPED_ISLAND_ADAPTER, read_card
from goant.queen.model.local import LocalClient
from goant.queen.model.periods import AllocationPeriods
from goant.queen.model.plans import compute_island_shares
from goant.queen.model.question import (
    PLANS,
    SCHEMA,
    Answer,
    compute_question_version,
    format_answer,
    format_summary,
)
from goant.queen.summary import IslandRecord
from goant.search.settings import MODEL_FREE_ALLOCATORS, RunSettings
from tests.queen.states import ROLES, build_summary

unit_floats = st.floats(0, 1)
island_lists = st.lists(
    st.builds(
        IslandRecord,
        st.sampled_from(ROLES),
        st.integers(0, 300),
        unit_floats,
        unit_floats,
        unit_floats,
    ),
    min_size=1,
    unique_by=lambda island: island.role,
)


def test_question_version_matches_shipped_adapters():
    assert read_card(SHIPPED_ISLAND_ADAPTER).question_version == "23d472aceee2"
    assert LocalClient("queen", has_families=False).question_version == "23d472aceee2"
    assert read_card(SHIPPED_ADAPTER).question_version == compute_question_version()


@given(island_lists, st.integers(1, 50))
def test_allocate_slots_sums_to_round_size(islands, slots):
    for allocator in [
        *(resolve_name(path)() for path in MODEL_FREE_ALLOCATORS.values()),
        *map(PlanAllocator, PLANS),
    ]:
        for _ in range(3):
            slot_counts = allocator.allocate_slots(build_summary(islands, slots=slots))
            assert (len(slot_counts), sum(slot_counts)) == (len(islands), slots)
            assert min(slot_counts) >= 0


def test_apportioner_carries_rounding_error_across_single_slot_rounds():
    apportioner = Apportioner()
    rounds = [apportioner.apportion_slots((0.8, 0.1, 0.1), 1) for _ in range(100)]
    assert [sum(column) for column in zip(*rounds, strict=True)] == [80, 10, 10]


def test_ucb_follows_mean_ema_follows_recent_and_round_robin_ignores_rewards():
    rewards = [(0.6, 0.0), (0.1, 0.5), (0.1, 0.0)]
    state = build_summary([IslandRecord(r, 100, *f) for r, f in zip(ROLES, rewards, strict=True)])
    assert Ucb().allocate_slots(state) == (10, 0, 0)
    assert Ema().allocate_slots(state) == (1, 8, 1)
    assert RoundRobin().allocate_slots(state) == (4, 3, 3)


def test_ucb_prefers_island_without_pulls():
    state = build_summary([IslandRecord("explorer", 50, 0.9), IslandRecord("connector")])
    assert Ucb().allocate_slots(state) == (0, 10)


def test_compute_island_shares_adapts_to_available_roles():
    assert compute_island_shares("A", ROLES) == pytest.approx((0.8, 0.1, 0.1))
    assert compute_island_shares("F", ROLES[:2]) == pytest.approx((0.1, 0.9))
    assert compute_island_shares("C", ROLES[:2]) == pytest.approx((0.5, 0.5))
    assert compute_island_shares("B", ["greedy"]) == (1,)


def test_format_summary_matches_prompt_format():
    islands = [
        IslandRecord("explorer", 75, 0.21, 0.1, 0.02),
        IslandRecord("connector", 25, 0.3, 0.4, 0.09),
    ]
    assert format_summary(build_summary(islands)).splitlines() == [
        "explorer pulls 75% value 21 recent 10 quality 2",
        "connector pulls 25% value 30 recent 40 quality 9",
        "coverage 9 isolation 10% stagnation 4",
        "budget left 80% leader connector",
    ]


@pytest.mark.parametrize("plan", PLANS)
def test_formatted_answer_matches_schema_and_parses(plan):
    jsonschema.validate(json.loads(format_answer(plan)), SCHEMA)
    assert Answer(format_answer(plan)).plan == Answer(f'\n{{ "plan":"{plan}" }} ').plan == plan


@pytest.mark.parametrize(
    "text",
    ["", "A", '"A"', "[]", "null", '{"plan": "Z"}', '{"plan": ["A"]}', "[" * 100_000],
    ids=len,
)
def test_answer_plan_is_none_for_invalid_text(text):
    assert Answer(text).plan is None


@given(st.integers(1, 100_000), st.none() | st.integers(1, 500), st.floats(0, 0.99))
def test_periods_number_at_most_ten_and_are_asked_in_previous_period(budget, width, opening):
    settings = RunSettings(budget=budget, round_width=width)
    first = 1 + int(opening * budget / settings.effective_round_width)
    periods = AllocationPeriods(settings, first)
    assert periods.starts[0] == periods.get_question_round(first) == first
    assert len(periods.starts) <= 10
    assert all(
        start - periods.length <= periods.get_question_round(start) < start
        for start in periods.starts[1:]
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"queen": "usb"}, "ucb, ema, round-robin, local"),
        ({"queen": "ema", "method": "gp"}, "no islands"),
        ({"queen": "local", "method": "random"}, "no islands"),
        ({"allocate": "families", "method": "goant-paper"}, "requires method='goant'"),
        ({"queen_model": "adapter"}, "no effect"),
        ({"queen": "local", "queen_model": "no/such/directory"}, "not a finished adapter"),
        ({"queen": "ftp://127.0.0.1/v1"}, "looks like"),
        ({"queen": "http://"}, "looks like"),
        ({"queen": "http://127.0.0.1:port/v1"}, "looks like"),
    ],
)
def test_validate_allocator_rejects_invalid_settings(settings, message):
    with pytest.raises(SettingsError, match=message):
        validate_allocator(RunSettings(**settings))
