"""What an adaptation did and found, as `adaptation.json` holds it."""

from typing import Any

from pydantic import BaseModel

from .._episodes import Score
from .evidence import Evidence
from .rules import Rule


class Entrant(BaseModel):
    """A prompt that took part in selection, and how it did."""

    name: str
    prompt_hash: str
    rules: list[Rule]
    figures: dict[str, float]


class Adaptation(BaseModel):
    """The result of `adapt`. Each step of the method fills in its own part."""

    format: int = 1
    method: str = "pair"
    mode: str
    optimiser: str
    verdict: str = ""
    changed: bool = False
    start: str
    """The prompt that adaptation started from."""
    prompt: str
    """The winning prompt, which is the start unless a candidate beat it."""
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
    """The winner's place in `selection`."""
    evaluation: list[Score] = []
    """How the start and the winner did on the test tasks."""
    idle_passes: list[str] = []
    """The test tasks on which doing nothing passes."""
    tokens: dict[str, int] = {}
    """What each phase cost."""
