"""How many tokens a run or a continuation takes: read from a log's record, or guessed from a suite and a budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from pairctx.middleware import Policy
from pairctx.middleware._messages import Entry, TokenCounter, calls_of, schemas_of, to_json
from pairctx.triggers import Signals
from pairctx.triggers._signals import decide

from .._episodes import Suite, max_steps, opened
from .._log import HORIZON
from .._replay import Case

_CASES_SAMPLED = 200

# What is assumed where there is no log. Sizes are in tokens, and views are multiples of the budget.
_BOUNDARIES_A_RUN = 3
_WINDOW = 128_000
_BUDGET = 8_000
_LONGEST_SYSTEM_PROMPT = 500
_SYSTEM_PROMPT_OF_BUDGET = 1 / 8
_VIEW_AFTER = 0.5


@dataclass(frozen=True)
class Sizes:
    """These are means, and all but the last two are in tokens."""

    view: float
    """The view just before a boundary."""
    run: float
    """What the agent spends in a whole run."""
    pre: float
    """A continuation from PRE."""
    post: float
    boundaries_a_run: float
    assumptions: str


def recorded_sizes(cases: Sequence[Case], *, on_tape: bool) -> Sizes:
    """Take it that a continuation goes on as its thread did."""
    if not cases:
        return Sizes(view=0, run=0, pre=0, post=0, boundaries_a_run=0, assumptions="no boundary to replay")
    counter = TokenCounter()
    views = []
    runs = []
    pres = []
    posts = []
    for case in sample_of(cases):
        boundary = case.boundary
        frame = counter.text(to_json([boundary.system, boundary.tools]))
        steps, added = _as_recorded(case, counter, on_tape=on_tape)
        mean_view = (boundary.tokens_before + boundary.tokens_after) / 2
        views.append(boundary.tokens_before)
        runs.append((boundary.step + steps) * (frame + mean_view))
        pres.append(steps * (frame + boundary.tokens_before) + added)
        posts.append(steps * (frame + boundary.tokens_after) + added)
    threads = {case.boundary.thread for case in cases}
    return Sizes(
        view=fmean(views),
        run=fmean(runs),
        pre=fmean(pres),
        post=fmean(posts),
        boundaries_a_run=len(cases) / len(threads),
        assumptions="each going on as its thread did",
    )


def sample_of(cases: Sequence[Case]) -> Sequence[Case]:
    return cases[:: len(cases) // _CASES_SAMPLED + 1]


def _as_recorded(case: Case, counter: TokenCounter, *, on_tape: bool) -> tuple[int, int]:
    """Return the model calls after the boundary, and the tokens that they had between them beyond its view."""
    steps = 0
    grown = 0
    added = 0
    for message in case.future:
        grown += counter.entries([Entry.read(message)])
        if message.type != "ai":
            continue
        steps += 1
        added += grown
        if on_tape and (steps == HORIZON or not calls_of(message)):
            break
    return max(steps, 1), added


def budget_of(policy: Policy) -> int | None:
    return decide(policy.trigger, Signals(tokens=0, window=_WINDOW)).budget


def guessed_sizes(suite: Suite, task: str, budget: int | None, *, compacts: bool = True) -> Sizes:
    """Take it that a run uses half of its steps, and outgrows the budget a few times."""
    budget = budget or _BUDGET
    with opened(suite, task) as episode:
        steps = max_steps(episode) / 2
        frame = TokenCounter().text(to_json(schemas_of(episode.tools)))
    frame += int(min(_LONGEST_SYSTEM_PROMPT, budget * _SYSTEM_PROMPT_OF_BUDGET))

    after = _VIEW_AFTER * budget
    folded = _BOUNDARIES_A_RUN * (budget - after)
    mean_view = (budget + after) / 2 if compacts else (budget + folded) / 2
    steps_left = steps / 2
    mean_growth = folded / 4  # half of the run is left, and a mean request has half of that
    return Sizes(
        view=budget,
        run=steps * (frame + mean_view),
        pre=steps_left * (frame + budget + mean_growth),
        post=steps_left * (frame + after + mean_growth),
        boundaries_a_run=_BOUNDARIES_A_RUN if compacts else 0,
        assumptions=f"runs of {steps:g} steps (half of max_steps) with {_BOUNDARIES_A_RUN} boundaries",
    )
