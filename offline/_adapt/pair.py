"""PAIR (Min et al., arXiv:2609.36526): collect, verify, adapt, select."""

from typing import Any

from pairctx.middleware import Policy
from pairctx.middleware._messages import full_text

from .._jobs import Lab
from .._replay import Effect
from .adaptation import Adaptation
from .evidence import gather
from .grounds import Ground
from .optimiser import diagnose, propose
from .rules import propose_by_rule
from .selection import prompt_in, select


def pair(
    lab: Lab, ground: Ground, start: Policy, optimiser: Any, result: Adaptation, *, schedule: str, seed: int
) -> Policy:
    """Adapt the starting policy's prompt, and return the winner. Each step writes its findings to `result`.

    With no optimiser model, code writes the candidates.
    """
    # 1. Collect every boundary of the training runs, from those that succeeded too.
    cases = ground.collect(start)

    # 2. Verify: continue from PRE and from POST, and retain the boundaries that did harm.
    verified = ground.verify(cases, schedule, seed)
    result.verification = verified.figures()
    harmful = verified.harmful
    if not harmful:
        return start

    # 3. Adapt: diagnose each retained boundary, and write candidate prompts whose rules answer that evidence.
    prompt = prompt_in(start)
    result.evidence = [gather(effect) for effect in harmful]
    if optimiser is None:
        candidates = propose_by_rule(prompt, result.evidence)
    else:
        result.evidence = diagnose(lab, optimiser, harmful, result.evidence)
        candidates, result.refused = propose(lab, optimiser, prompt, result.evidence, _text_of_threads(harmful))

    # 4. Select: try out each candidate beside the start, and keep the best.
    return select(ground, start, candidates, result)


def _text_of_threads(effects: list[Effect]) -> str:
    """Return all that was said in the boundaries' threads, so that a rule with a value from them can be refused."""
    messages = []
    for effect in effects:
        messages += effect.case.history + effect.case.future
    return "\n".join(full_text(message) for message in messages)
