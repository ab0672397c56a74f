import pytest

from pairctx.triggers import Signals, TokenBudget


def test_a_budget_of_tokens_ignores_all_but_the_view():
    assert not TokenBudget(100)(Signals(tokens=100, system_tokens=5_000, request_tokens=9_000))
    assert TokenBudget(100)(Signals(tokens=101))


@pytest.mark.parametrize(
    ("options", "signals", "budget"),
    [
        ({}, {"window": 1_000, "request_tokens": 300}, 600),
        ({}, {"window": 1_000, "request_tokens": 300, "reply_tokens": 50}, 550),
        ({}, {"window": 1_000, "reply_tokens": 900}, 600),
        ({"window": 2_000}, {"window": 1_000}, 1_600),
        ({"window": 1_000, "overhead": 200}, {"system_tokens": 50}, 550),
        ({"window": 1_000, "overhead": 200}, {"request_tokens": 500}, 400),
    ],
)
def test_a_fraction_leaves_the_view_what_the_rest_of_the_request_does_not_take(options, signals, budget):
    assert TokenBudget(fraction=0.8, **options)(Signals(tokens=100, **signals)).budget == budget


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "exactly one"),
        ({"tokens": 10, "fraction": 0.5}, "exactly one"),
        ({"tokens": 0}, "at least 1"),
        ({"tokens": 0.8}, "whole number"),
        ({"tokens": "8000"}, "whole number"),
        ({"fraction": 80}, "at most 1"),
        ({"fraction": 0.5, "window": 100, "overhead": 60}, "no room"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        TokenBudget(**options)
