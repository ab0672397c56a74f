"""What training found. Every interval is a 95% percentile bootstrap that resamples tasks."""

from pydantic import BaseModel


class Figure(BaseModel):
    """A value with the two ends of its interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} [{self.low:.2f}, {self.high:.2f}]"


class Point(BaseModel):
    x: float
    y: Figure


class SameCost(BaseModel):
    """A risk trigger beside the plain budget that costs the same, each played over held-out recorded runs.

    A cost is with prompt caching, against that of no compaction. A miss is a detail or a line that a run used, or a
    result that it fetched again, when the view no longer held it.
    """

    conversations: int
    budget: int
    ceiling: int
    rival_budget: int
    cost: float
    rival_cost: float
    misses: float
    rival_misses: float
    spared: Figure
    """This is how many fewer misses the risk trigger has."""


class Judgement(BaseModel):
    """What a risk model was trained on, and how well the same procedure did on tasks that it had not seen."""

    label: str
    mode: str
    boundaries: int
    tasks: int
    pairs: int
    harmful: int
    learner: str
    learners_in_folds: list[str]
    threshold: float
    retain: float
    has_evidence: bool = False
    verdict: str = ""
    figures: dict[str, Figure | None]
    """The figures, by the names in FIGURES. One is None where the data cannot give it."""
    audited: str
    one_budget: bool
    """Whether the boundaries' sizes differ too little for a token-count rule to have a chance."""
    frontier_by_count: list[Point]
    frontier_by_mass: list[Point]
    calibration: list[Point]
    same_cost: SameCost | None = None


FIGURES = {
    "auroc": "AUROC on held-out tasks",
    "replicate": "AUROC of one half of the draws for the other",
    "auroc_on_a_half": "The model's AUROC for the same halves",
    "retained": "Compactions retained",
    "avoided": "Harmful boundaries deferred",
    "avoided_mass": "Harm deferred, by mass",
    "over_random": "Advantage over random",
    "over_random_mass": "Advantage over random, by mass",
    "over_tokens": "Advantage over a token-count rule",
    "over_tokens_mass": "Advantage over a token-count rule, by mass",
    "harmful_first": "Share of first compactions that harm",
    "harmful_later": "Share of later compactions that harm",
    "first_minus_later": "First minus later",
    "auroc_first": "AUROC on first compactions",
    "auroc_later": "AUROC on later compactions",
    "brier": "Brier score",
    "raw_contrast": "Phase audit: raw contrast",
    "controlled_contrast": "Phase audit: within tasks, at equal phase",
}
