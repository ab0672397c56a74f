"""The rough cost of `adapt`, `replay` or `compare`, worked out without calling any model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pairctx.middleware import Policy, Summarize
from pairctx.middleware._compressors import last_link
from pairctx.triggers import Never

from .._episodes import Suite, held_out_tasks, tasks_of
from .._replay import ROUNDS, Case, has_recorded_draw, survivors
from .._simulation import is_priced, summary_dollars
from .grounds import SELECTION_TASKS, shaped_by_prompt
from .rules import CANDIDATES
from .sizes import Sizes, budget_of, guessed_sizes, recorded_sizes
from .sufficiency import suite_warnings, tape_warnings
from .tape_ground import split_cases

# What is assumed of a run.
_HARMFUL_SHARE = 0.15
# After its first pair, the lean schedule makes this many draws for a mean boundary.
_LEAN_PRES = 0.25
_LEAN_POSTS = 0.5
_CANDIDATES_BY_RULE = 3
_PROPOSAL_TOKENS = 5_000
_VIEWS_A_SUMMARY = 1.5
_VIEWS_A_DIAGNOSIS = 6
_OUTPUT_SHARES = {"agent": 0.03, "compressor": 0.15, "optimiser": 0.05}

_PRICED_REQUEST = 10_000
"""Tokens are priced in requests of this size, since some models charge more for very long ones."""

_Bill = dict[tuple[str, str], float]
"""Tokens, by the phase and by the role of the model that spends them."""


class Models(NamedTuple):
    """The name of the model in each role, where it is known."""

    agent: str | None = None
    compressor: str | None = None
    optimiser: str | None = None


@dataclass(frozen=True)
class Estimate:
    """What a run would cost, if the assumptions hold."""

    tokens: dict[str, int]
    """The tokens of each phase."""
    continuations: int
    assumptions: str
    dollars: float | None = None
    """The total at list prices with no cache, if every model that spends is named and has a known price."""
    warnings: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return sum(self.tokens.values())


def continuations_for(boundaries: int) -> int:
    """Return how many continuations successive halving draws for this many boundaries."""
    if not boundaries:
        return 0
    pairs = 0
    active = boundaries
    for _ in range(ROUNDS):
        pairs += active
        active = survivors(active)
    return 2 * pairs


def replay_cost(cases: Sequence[Case], models: Models, *, on_tape: bool, pairs: int | None, schedule: str) -> Estimate:
    sizes = recorded_sizes(cases, on_tape=on_tape)
    if pairs is None:
        pre, post = _draws(len(cases), _unrecorded(cases, on_tape=on_tape), schedule)
    else:
        pre = post = pairs * len(cases)
    bill = {("verify" if pairs is None else "replay", "agent"): pre * sizes.pre + post * sizes.post}
    return _estimate(bill, models, pre + post, sizes)


def comparison_cost(suite: Suite, policies: Sequence[Policy], runs: int, models: Models) -> Estimate:
    tasks = tasks_of(suite, "test")
    budgets = [budget_of(policy) for policy in policies]
    largest = max(budget or 0 for budget in budgets)
    bill: _Bill = {("compare", "agent"): 0, ("compare", "compressor"): 0}
    for policy, budget in zip(policies, budgets, strict=True):
        sizes = guessed_sizes(suite, tasks[0], budget or largest, compacts=not isinstance(policy.trigger, Never))
        for key, tokens in _runs("compare", len(tasks) * runs, policy, sizes).items():
            bill[key] += tokens
    return _estimate(bill, models, 0, sizes)


def adaptation_cost(
    policy: Policy,
    suite: Suite | None,
    cases: Sequence[Case] | None,
    models: Models,
    *,
    runs: int,
    schedule: str,
    seed: int,
) -> Estimate:
    """Estimate the cost of PAIR, if it finds harm. `cases` are a log's boundaries, or None if there is no log."""
    prompts = 1 + (CANDIDATES if models.optimiser else _CANDIDATES_BY_RULE)
    if suite is None:
        learning, held_out = split_cases(shaped_by_prompt(cases or []), seed)
        sizes = recorded_sizes(learning, on_tape=True)
        boundaries = len(learning)
        pre, post = _draws(boundaries, _unrecorded(learning, on_tape=True), schedule)
        threads = min(SELECTION_TASKS, _HARMFUL_SHARE * boundaries + 1)
        selected = min(boundaries, threads * sizes.boundaries_a_run)
        later = _replays("select", selected, prompts, policy, sizes)
        later |= _replays("evaluate", len(held_out), 2, policy, sizes)
        bill = {}
        warnings = tape_warnings(held_out)
    else:
        train = tasks_of(suite, "train")
        if cases is None:
            sizes = guessed_sizes(suite, train[0], budget_of(policy))
            boundaries = round(sizes.boundaries_a_run * len(train))
            unrecorded = 0
            bill = _runs("collect", len(train), policy, sizes)
        else:
            learning = shaped_by_prompt(case for case in cases if case.task in train)
            sizes = recorded_sizes(learning, on_tape=False)
            boundaries = len(learning)
            unrecorded = _unrecorded(learning, on_tape=False)
            bill = {}
        pre, post = _draws(boundaries, unrecorded, schedule)
        later = _runs("select", min(len(train), SELECTION_TASKS) * prompts, policy, sizes)
        later |= _runs("evaluate", len(held_out_tasks(suite)) * runs * 2, policy, sizes)
        warnings = suite_warnings(suite)

    bill["verify", "agent"] = pre * sizes.pre + post * sizes.post
    if models.optimiser and boundaries:
        diagnoses = boundaries * _HARMFUL_SHARE * _VIEWS_A_DIAGNOSIS * sizes.view
        bill["adapt", "optimiser"] = diagnoses + (CANDIDATES + 1) * _PROPOSAL_TOKENS  # one more groups the diagnoses
    estimate = _estimate(bill | later, models, pre + post, sizes)
    assumptions = f"{estimate.assumptions}, and that harm is found: with none, the run ends after verify"
    return replace(estimate, assumptions=assumptions, warnings=warnings)


def _draws(boundaries: int, unrecorded: int, schedule: str) -> tuple[float, float]:
    """Return how many continuations verification draws from PRE, and how many from POST."""
    if schedule == "halving" or not boundaries:
        pairs = continuations_for(boundaries) / 2
        return pairs, pairs
    return boundaries + _LEAN_PRES * boundaries, unrecorded + _LEAN_POSTS * boundaries


def _unrecorded(cases: Sequence[Case], *, on_tape: bool) -> int:
    """Return for how many boundaries the record cannot supply a POST draw."""
    if on_tape:
        return len([case for case in cases if not has_recorded_draw(case)])
    return len([case for case in cases if case.boundary.outcome is None])


def _runs(phase: str, runs: int, policy: Policy, sizes: Sizes) -> _Bill:
    summaries = runs * sizes.boundaries_a_run
    return {(phase, "agent"): runs * sizes.run, (phase, "compressor"): summaries * _summary_tokens(policy, sizes)}


def _replays(phase: str, boundaries: float, prompts: int, policy: Policy, sizes: Sizes) -> _Bill:
    """Each prompt has its own summary and POST draws, and they share PRE's."""
    return {
        (phase, "agent"): boundaries * ROUNDS * (sizes.pre + prompts * sizes.post),
        (phase, "compressor"): boundaries * prompts * _summary_tokens(policy, sizes),
    }


def _summary_tokens(policy: Policy, sizes: Sizes) -> float:
    return _VIEWS_A_SUMMARY * sizes.view if isinstance(last_link(policy.compressor), Summarize) else 0


def _estimate(bill: _Bill, models: Models, continuations: float, sizes: Sizes) -> Estimate:
    by_phase = Counter[str]()
    by_role = Counter[str]()
    for (phase, role), tokens in bill.items():
        if int(tokens):
            by_phase[phase] += int(tokens)
            by_role[role] += int(tokens)
    return Estimate(dict(by_phase), round(continuations), sizes.assumptions, _dollars(by_role, models))


def _dollars(by_role: Counter[str], models: Models) -> float | None:
    total = 0.0
    for role, tokens in by_role.items():
        model = getattr(models, role)
        if not is_priced(model):
            return None
        output = int(_PRICED_REQUEST * _OUTPUT_SHARES[role])
        request = summary_dollars(model, input_tokens=_PRICED_REQUEST - output, output_tokens=output)
        total += request * tokens / _PRICED_REQUEST
    return total
