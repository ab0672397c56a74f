import pytest

from pairctx.triggers import AllOf, AnyOf, Cooldown, MessageCount, Signals, TokenBudget


def test_any_gives_the_reason_of_the_trigger_that_fired_and_the_tightest_budget():
    trigger = AnyOf(TokenBudget(900), MessageCount(10), TokenBudget(500))
    assert not trigger(Signals(tokens=100, messages=10))
    decision = trigger(Signals(tokens=100, messages=11))
    assert (decision.compact, decision.reason, decision.budget) == (True, "messages", 500)


@pytest.mark.parametrize(
    ("boundaries", "since", "expected"),
    [(0, 0, (True, "budget")), (1, 2, (False, "cooldown")), (1, 3, (True, "budget"))],
)
def test_a_cooldown_holds_a_budget_back_after_a_boundary(boundaries, since, expected):
    decision = AllOf(TokenBudget(5), Cooldown(3))(Signals(tokens=9, boundaries=boundaries, steps_since_boundary=since))
    assert (decision.compact, decision.reason) == expected


@pytest.mark.parametrize("make", [AnyOf, lambda: AllOf(8_000), lambda: Cooldown(0), lambda: MessageCount("9")])
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match=r"trigger|whole number"):
        make()
