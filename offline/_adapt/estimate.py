"""A rough cost of adaptation, made without calling any model."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from pairctx.middleware import Policy, Summarize
from pairctx.middleware._content import to_json
from pairctx.middleware._tokens import Counter
from pairctx.middleware._tools import schemas_of
from pairctx.triggers import Signals
from pairctx.triggers._signals import decide

from .._episodes import Suite, max_steps, opened, tasks_of
from .._replay import ROUNDS, Case, survivors
from .grounds import SELECTION_TASKS, split_cases
from .rules import CANDIDATES

_BOUNDARIES_A_RUN = 2
_SYSTEM_PROMPT = 500
_TAPE_STEPS = 3
_HARMFUL_SHARE = 0.1


@dataclass(frozen=True)
class Estimate:
    tokens: dict[str, int]
    """By phase."""
    continuations: int
    assumptions: str

    @property
    def total(self) -> int:
        return sum(self.tokens.values())


def continuations_for(boundaries: int) -> int:
    total = 0
    for _ in range(ROUNDS if boundaries else 0):
        total, boundaries = total + 2 * boundaries, survivors(boundaries)
    return total


def estimate(policy: Policy, suite: Suite | None, cases: Sequence[Case] | None, optimiser: bool, runs: int) -> Estimate:
    count, tokens = Counter().text, dict[str, float]()
    if cases:
        view = fmean(case.boundary.tokens_before for case in cases)
        frame = fmean(count(to_json([case.boundary.system, case.boundary.tools])) for case in cases[:50])
    else:
        view, frame = decide(policy.trigger, Signals(tokens=0, window=128_000)).budget or 8_000, _SYSTEM_PROMPT
    summary = 1.5 * view * isinstance(policy.compressor, Summarize)
    if suite is None:
        learning, held_out = split_cases(cases or [], 0)
        boundaries, left = len(learning), float(_TAPE_STEPS)
        tokens["select"] = len(held_out) * (
            (CANDIDATES + 2) * ROUNDS * left * (view + frame) + (CANDIDATES + 1) * summary
        )
        assumptions = f"{_TAPE_STEPS} model calls a continuation"
    else:
        train, test = tasks_of(suite, "train"), tasks_of(suite, "test")
        with opened(suite, train[0]) as episode:
            steps, frame = max_steps(episode) / 2, frame + (0 if cases else count(to_json(schemas_of(episode.tools))))
        boundaries, left = _BOUNDARIES_A_RUN * len(train) if cases is None else len(cases), steps / 2
        run = steps * (0.75 * view + frame) + _BOUNDARIES_A_RUN * summary
        tokens["collect"] = len(train) * run * (cases is None)
        tokens["select"] = min(len(train), SELECTION_TASKS) * (CANDIDATES + 1) * run
        tokens["evaluate"] = len(test) * runs * 2 * run
        assumptions = f"runs of {steps:g} steps (half of max_steps) with {_BOUNDARIES_A_RUN} boundaries"
    tokens["verify"] = continuations_for(boundaries) * left * (1.25 * view + frame)
    tokens["adapt"] = optimiser * (boundaries * _HARMFUL_SHARE * 6 * view + (CANDIDATES + 1) * 5_000)
    phases = {
        name: int(tokens[name]) for name in ("collect", "verify", "adapt", "select", "evaluate") if tokens.get(name)
    }
    return Estimate(
        phases, continuations_for(boundaries), f"{assumptions}, and requests of about {view + frame:,.0f} tokens"
    )
