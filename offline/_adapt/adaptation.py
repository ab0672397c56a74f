"""What an adaptation did and found, as `adaptation.json` holds it."""

from typing import Any

from pydantic import BaseModel

from .._episodes import Difference, Score
from .evidence import Evidence
from .rules import Rule


class Entrant(BaseModel):
    """A prompt that took part in selection, and how it did."""

    name: str
    prompt_hash: str
    rules: list[Rule]
    figures: dict[str, float]


class TapeEvaluation(BaseModel):
    """How the start and the winner did on tasks of the log that had no part in writing or choosing the winner."""

    tasks: int
    start: dict[str, float]
    winner: dict[str, float]
    harm: Difference
    """The winner's harm minus the start's, as a mean over a task's boundaries."""


class Adaptation(BaseModel):
    """The result of `adapt`. Each step of the method fills in its own part."""

    format: int = 1
    method: str = "pair"
    mode: str
    optimiser: str
    verdict: str = ""
    changed: bool = False
    """Whether `prompt` is a new one. By default that takes a proven gain."""
    proven: bool = False
    """Whether held-out tasks show that the winner of selection is better than the start."""
    warnings: list[str] = []
    start: str
    """The prompt that adaptation started from."""
    prompt: str
    """The prompt to deploy."""
    rules: list[Rule] = []
    unproven: str = ""
    """The prompt that won selection, if it was not accepted."""
    tool_kinds: dict[str, str] = {}
    """The start's, by which tape told writes from reads."""
    verification: dict[str, Any] = {}
    evidence: list[Evidence] = []
    contrasted: list[str] = []
    """For ACON, the tasks that passed with the full history and failed compressed."""
    analyses: list[str] = []
    refused: list[str] = []
    """Why each candidate that stayed invalid was refused."""
    selection: list[Entrant] = []
    winner: int = 0
    """The winner's place in `selection`."""
    evaluation: list[Score] = []
    """How the start and the winner did on the test tasks."""
    tape_evaluation: TapeEvaluation | None = None
    idle_passes: list[str] = []
    """The test tasks on which doing nothing passes."""
    tokens: dict[str, int] = {}
    """What each phase cost."""
