"""What training found. Every interval is a 95% percentile bootstrap that resamples tasks."""

from pydantic import BaseModel


class Figure(BaseModel):
    """Holds a value, with its 95% bootstrap interval over tasks."""

    value: float
    """This is the estimate."""
    low: float
    """This is the interval's lower end."""
    high: float
    """This is its upper end."""

    def __str__(self) -> str:
        return f"{self.value:.2f} [{self.low:.2f}, {self.high:.2f}]"


class Point(BaseModel):
    x: float
    y: Figure


class SameCost(BaseModel):
    """Sets a risk trigger beside the plain budget that costs the same, each played over held-out recorded runs.

    A cost is with prompt caching, against that of no compaction. A miss is a detail or a line that a run used, or a
    result that it fetched again, when the view no longer held it.
    """

    conversations: int
    """This counts the runs that were played."""
    budget: int
    """This is the risk trigger's budget."""
    ceiling: int
    """This is the risk trigger's ceiling."""
    rival_budget: int
    """This is the plain budget."""
    cost: float
    """This is the risk trigger's cost."""
    rival_cost: float
    """This is the plain budget's cost."""
    misses: float
    """This counts the risk trigger's misses."""
    rival_misses: float
    """This counts the plain budget's misses."""
    spared: Figure
    """This is how many fewer misses the risk trigger has."""


class Judgement(BaseModel):
    """Holds what `train_trigger` fitted a risk model to, and how the same procedure did on unseen tasks."""

    label: str
    """This says what marked a boundary as harmful."""
    mode: str
    """This is "live" or "tape", or "recorded" for the label "hindsight"."""
    boundaries: int
    """This counts the boundaries that were used."""
    tasks: int
    """This counts their tasks."""
    pairs: int
    """This is how many pairs of continuations each label rests on."""
    harmful: int
    """This counts the boundaries that were labelled harmful."""
    learner: str
    """This names the kind of model that won."""
    learners_in_folds: list[str]
    """This names the kind that won in each held-out fold."""
    threshold: float
    """The trigger defers at a score of this or more."""
    retain: float
    """This is the share of boundaries that the threshold was set to let through."""
    has_evidence: bool = False
    """This says whether it beat random deferral, a token-count rule and a plain budget on held-out tasks."""
    verdict: str = ""
    """This is the conclusion, in words."""
    figures: dict[str, Figure | None]
    """These are the report's figures by name, such as "auroc". One is `None` where the data cannot give it."""
    audited: str
    """This is the feature that was audited."""
    one_budget: bool
    """This says whether the boundaries' sizes differ too little for a token-count rule to have a chance."""
    frontier_by_count: list[Point]
    """Each point has a share of compactions retained as `x`, and of harmful boundaries deferred as `y`."""
    frontier_by_mass: list[Point]
    """This is the same, with each boundary weighed by how much harm it did."""
    calibration: list[Point]
    """Each point has the mean score of a fifth of the boundaries as `x`, and the share that did harm as `y`."""
    same_cost: SameCost | None = None
    """This sets the trigger beside the plain budget that costs the same, where that could be played."""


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
