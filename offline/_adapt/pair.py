"""PAIR (Min et al., arXiv:2609.36526): collect, verify, adapt, select."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from pairctx.middleware import Policy, Prompt
from pairctx.middleware._compactor import adjusted
from pairctx.middleware._compressors import prompt_of
from pairctx.middleware._content import full_text

from .._episodes import Score
from .._jobs import Lab
from .._replay import Effect, halve
from .evidence import Evidence, gather
from .grounds import SuiteGround, TapeGround
from .optimiser import diagnose, propose
from .rules import Candidate, Rule, propose_by_rule

Ground = SuiteGround | TapeGround


class Entrant(BaseModel):
    name: str
    prompt_hash: str
    rules: list[Rule]
    figures: dict[str, float]


class Adaptation(BaseModel):
    format: int = 1
    method: str = "pair"
    mode: str
    optimiser: str
    verdict: str = ""
    changed: bool = False
    start: str
    prompt: str
    """The winner, which is the start unless a candidate beat it."""
    rules: list[Rule] = []
    verification: dict[str, Any] = {}
    evidence: list[Evidence] = []
    contrasted: list[str] = []
    """For ACON, the tasks that passed with the full history and failed compressed."""
    analyses: list[str] = []
    refused: list[str] = []
    """Why each candidate that stayed invalid was refused."""
    selection: list[Entrant] = []
    winner: int = 0
    evaluation: list[Score] = []
    """The start and the winner, on the test tasks."""
    idle_passes: list[str] = []
    """The test tasks on which doing nothing passes."""
    tokens: dict[str, int] = {}


def pair(lab: Lab, ground: Ground, start: Policy, optimiser: Any, seed: int, result: Adaptation) -> Policy:
    """Fills in the result, and returns the policy to deploy."""
    cases = ground.collect(start)

    verified = halve(lab, ground.replayer, cases, seed)
    result.verification = verified.figures()
    if not verified.harmful:
        return start

    candidates = _adapt(lab, optimiser, prompt_in(start), verified.harmful, result)
    return select(ground, start, candidates, result)


def _adapt(lab: Lab, optimiser: Any, prompt: Prompt, harmful: list[Effect], result: Adaptation) -> list[Candidate]:
    result.evidence = list(map(gather, harmful))
    if optimiser is None:
        return propose_by_rule(prompt, result.evidence)
    result.evidence = diagnose(lab, optimiser, harmful, result.evidence)
    corpus = "\n".join(full_text(message) for effect in harmful for message in effect.case.history + effect.case.future)
    candidates, result.refused = propose(lab, optimiser, prompt, result.evidence, corpus)
    return candidates


def select(
    ground: Ground, start: Policy, candidates: list[Candidate], result: Adaptation, stage: str = "candidate"
) -> Policy:
    """The start competes afresh, since its first runs chose the tasks. It comes first, so it wins a tie."""
    if not candidates:
        return start
    policies = [start, *(replace(start, compressor=adjusted(start.compressor, c.prompt, None)) for c in candidates)]
    entrants, trials = [Candidate(prompt_in(start)), *candidates], ground.try_out(policies)
    best, listed = min(range(len(trials)), key=lambda at: trials[at].rank), len(result.selection)
    result.selection += [
        Entrant(
            name=f"{stage} {at}" if at else "start", prompt_hash=c.prompt.hash, rules=list(c.rules), figures=t.figures
        )
        for at, (c, t) in enumerate(zip(entrants, trials, strict=True))
        if at or not listed  # a second stage starts from an entrant of the first
    ]
    if best:
        result.changed, result.winner = True, best + max(listed - 1, 0)
        result.prompt, result.rules = str(entrants[best].prompt), list(entrants[best].rules)
    return policies[best]


def prompt_in(policy: Policy) -> Prompt:
    return prompt_of(policy.compressor) or Prompt.default()
