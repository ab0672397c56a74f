"""A rough cost of adaptation, made without calling any model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from pairctx.middleware import Policy, Summarize
from pairctx.middleware._compressors import last_link
from pairctx.middleware._messages import TokenCounter, schemas_of, to_json
from pairctx.triggers import Signals
from pairctx.triggers._signals import decide

from .._episodes import Suite, max_steps, opened, tasks_of
from .._replay import ROUNDS, Case, survivors
from .grounds import SELECTION_TASKS, split_cases
from .rules import CANDIDATES

_PHASES = ("collect", "verify", "adapt", "select", "evaluate")
_CASES_SAMPLED = 50
_PROMPTS = CANDIDATES + 1
"""Selection tries out each candidate and the start."""

# What is assumed of a run.
_BOUNDARIES_A_RUN = 2
_TAPE_STEPS = 3
_HARMFUL_SHARE = 0.1

# What is assumed of sizes, in tokens.
_WINDOW = 128_000
_BUDGET = 8_000
_SYSTEM_PROMPT = 500
_PROPOSAL = 5_000

# What is assumed of sizes, as multiples of the view at a boundary.
_VIEWS_A_STEP = 0.75
_VIEWS_A_CONTINUED_STEP = 1.25
_VIEWS_A_SUMMARY = 1.5
_VIEWS_A_DIAGNOSIS = 6


@dataclass(frozen=True)
class Estimate:
    """What an adaptation would cost, if the assumptions hold."""

    tokens: dict[str, int]
    """The tokens of each phase."""
    continuations: int
    assumptions: str

    @property
    def total(self) -> int:
        return sum(self.tokens.values())


@dataclass(frozen=True)
class _Sizes:
    """Typical sizes, in tokens."""

    view: float
    """The view just before a boundary."""
    frame: float
    """The system prompt and the tools' schemas, which every request has too."""
    summary: float
    """The cost of writing one summary."""

    @property
    def request(self) -> float:
        return self.view + self.frame


@dataclass(frozen=True)
class _Workload:
    """The part of an estimate that differs between a suite and a tape."""

    boundaries: int
    """How many boundaries are verified."""
    steps_a_continuation: float
    tokens: dict[str, float]
    """The tokens of the phases that collect, select and evaluate."""
    assumptions: str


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


def estimate(
    policy: Policy, suite: Suite | None, cases: Sequence[Case] | None, *, has_optimiser: bool, runs: int
) -> Estimate:
    """Estimate the cost of PAIR. `cases` are a log's boundaries, or None if they are yet to be collected."""
    sizes = _sizes(policy, cases)
    if suite is None:
        workload = _on_tape(cases or [], sizes)
    else:
        workload, sizes = _on_suite(suite, cases, sizes, runs)

    tokens = dict(workload.tokens)
    continuations = continuations_for(workload.boundaries)
    continued_step = _VIEWS_A_CONTINUED_STEP * sizes.view + sizes.frame
    tokens["verify"] = continuations * workload.steps_a_continuation * continued_step
    if has_optimiser:
        diagnoses = workload.boundaries * _HARMFUL_SHARE * _VIEWS_A_DIAGNOSIS * sizes.view
        proposals = (CANDIDATES + 1) * _PROPOSAL  # one more call groups the diagnoses
        tokens["adapt"] = diagnoses + proposals

    by_phase = {phase: int(tokens[phase]) for phase in _PHASES if tokens.get(phase)}
    assumptions = f"{workload.assumptions}, and requests of about {sizes.request:,.0f} tokens"
    return Estimate(by_phase, continuations, assumptions)


def _sizes(policy: Policy, cases: Sequence[Case] | None) -> _Sizes:
    """Measure the sizes on logged boundaries, or with none, guess them from the policy."""
    if cases:
        counter = TokenCounter()
        view = fmean(case.boundary.tokens_before for case in cases)
        frames = [to_json([case.boundary.system, case.boundary.tools]) for case in cases[:_CASES_SAMPLED]]
        frame = fmean(counter.text(text) for text in frames)
    else:
        view = decide(policy.trigger, Signals(tokens=0, window=_WINDOW)).budget or _BUDGET
        frame = _SYSTEM_PROMPT
    summary = _VIEWS_A_SUMMARY * view if isinstance(last_link(policy.compressor), Summarize) else 0
    return _Sizes(view, frame, summary)


def _on_tape(cases: Sequence[Case], sizes: _Sizes) -> _Workload:
    learning, held_out = split_cases(cases, seed=0)
    continuations = (_PROMPTS + 1) * ROUNDS  # a POST for each prompt, and one PRE that they share
    one_boundary = continuations * _TAPE_STEPS * sizes.request + _PROMPTS * sizes.summary
    return _Workload(
        boundaries=len(learning),
        steps_a_continuation=_TAPE_STEPS,
        tokens={"select": len(held_out) * one_boundary},
        assumptions=f"{_TAPE_STEPS} model calls a continuation",
    )


def _on_suite(suite: Suite, cases: Sequence[Case] | None, sizes: _Sizes, runs: int) -> tuple[_Workload, _Sizes]:
    """Return the workload, and the sizes with the suite's tools counted if no log had them."""
    train = tasks_of(suite, "train")
    test = tasks_of(suite, "test")
    with opened(suite, train[0]) as episode:
        steps = max_steps(episode) / 2
        if not cases:
            schemas = TokenCounter().text(to_json(schemas_of(episode.tools)))
            sizes = replace(sizes, frame=sizes.frame + schemas)

    one_run = steps * (_VIEWS_A_STEP * sizes.view + sizes.frame) + _BOUNDARIES_A_RUN * sizes.summary
    tokens = {
        "select": min(len(train), SELECTION_TASKS) * _PROMPTS * one_run,
        "evaluate": len(test) * runs * 2 * one_run,  # the start and the winner
    }
    if cases is None:
        tokens["collect"] = len(train) * one_run
        boundaries = _BOUNDARIES_A_RUN * len(train)
    else:
        boundaries = len(cases)
    assumptions = f"runs of {steps:g} steps (half of max_steps) with {_BOUNDARIES_A_RUN} boundaries"
    return _Workload(boundaries, steps / 2, tokens, assumptions), sizes
