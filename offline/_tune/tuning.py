"""The way into this room, and what comes out. The rest loads numpy and scikit-learn, so it is imported late."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel

from pairctx.middleware import Policy

from .._importers import Conversation

Progress = Callable[[str, int, int], None]
"""It is told the phase, how much of that is done, and how much there is."""


class Interval(BaseModel):
    """A value, with the ends of its 95% bootstrap interval over tasks."""

    value: float
    low: float
    high: float

    def __format__(self, form: str) -> str:
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


class Outcome(BaseModel):
    """What all the conversations came to under one policy."""

    details: int
    lost_details: int
    lines: int
    lost_lines: int
    boundaries: int
    relative_cost: float
    """This is the cost with prompt caching, against that of no compaction."""


class Weight(BaseModel):
    trait: str
    weight: float


class Tuning(BaseModel):
    """What `tune` found, as `tuning.json` holds it."""

    format: int = 1
    conversations: int
    tasks: int
    changed: bool = False
    """Whether the gain was clear, so that the policy written is the tuned one."""
    verdict: str = ""
    start: Outcome
    held_out: Outcome | None = None
    """Each task is played under what was learnt from other tasks. It is None if there was too little to learn from."""
    loss_cut: Interval | None = None
    """This is the share of the start's lost details that are no longer lost, on held-out tasks."""
    extra_cost: Interval | None = None
    tasks_better: int = 0
    tasks_worse: int = 0
    shares: dict[str, tuple[float, float]] = {}
    """For each share, the start's and the learnt one."""
    weights: list[Weight] = []
    """These are the ranking's strongest weights, from the most favoured trait to the least."""


def tuned(conversations: Sequence[Conversation], start: Policy, seed: int, progress: Progress) -> tuple[Policy, Tuning]:
    """Return the policy to deploy, which is the start itself unless tuning clearly helps, and the reasons."""
    from .judging import judge
    from .survey import survey

    return judge(survey(conversations, start, progress), seed, progress)
