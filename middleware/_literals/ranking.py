"""A learnt order for literals and passages: plain, versioned data, served without scikit-learn."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from importlib.resources import files
from operator import mul
from os import PathLike
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pairctx.triggers._limits import MOST_RANKING_BYTES, parse_json, read_limited
from pairctx.triggers._problems import first_problem

from .._errors import SettingsError
from .._messages import digest
from .ledger import is_bare_figure, was_asked_for
from .traits import traits_of
from .value import QUOTATION, LiteralValue

_FORMAT = 1
_HASH_LENGTH = 12
_LARGEST_WEIGHT = 1_000
# A guess at a tokeniser's pieces. The application's own counter may be too slow to ask about every literal.
_PIECE = re.compile(r"[\W_]?[A-Z]?[a-z]{1,8}|[\W_]?[A-Z]{1,2}|\d{1,3}|.")


Described = tuple[str, dict[str, float]]
"""A passage's text, and its traits."""
_Weight = Annotated[float, Field(ge=-_LARGEST_WEIGHT, le=_LARGEST_WEIGHT)]


class Ranking(BaseModel):
    """Orders literals and passages by the chance that the agent uses them again, for each token that they take.

    `tune` learns one and writes it as JSON, which holds no value from any conversation. Using it needs no scikit-learn.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    format: int = _FORMAT
    """This is the version of the file's format."""
    bias: _Weight
    """This is the log odds that a literal or a passage is used again, before its traits are counted."""
    weights: dict[str, _Weight]
    """Each trait adds its weight here, times its amount, to the log odds."""

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Ranking":
        """Read a ranking from a file.

        Args:
            path: The JSON file that `tune` wrote.

        Raises:
            SettingsError: The file cannot be read, or is not a ranking.
        """
        try:
            data = parse_json(read_limited(path, MOST_RANKING_BYTES).decode("utf-8-sig"))
            found = data.get("format") if isinstance(data, dict) else None
            if found != _FORMAT:
                raise ValueError(f"it has format {found!r}; this release reads format {_FORMAT}")
            return cls.model_validate(data)
        except ValidationError as error:
            raise SettingsError(f"{path} is not a usable ranking: {first_problem(error)}") from None
        except (ValueError, OSError) as error:
            raise SettingsError(f"{path} is not a usable ranking: {error}") from None

    def __str__(self) -> str:
        """Return the ranking as its file holds it."""
        return json.dumps(self.model_dump(), indent=1, sort_keys=True) + "\n"

    @cached_property
    def hash(self) -> str:
        """This is a digest of the ranking, which is part of its policy's hash."""
        return digest(str(self))[:_HASH_LENGTH]

    def _order(self, literals: Sequence[LiteralValue], step: int, parameters: Collection[str]) -> list[LiteralValue]:
        """Sort the literals that it has a say over. The others keep their places."""
        movable = list(filter(is_learnable, literals))
        movable.sort(key=lambda literal: self._worth(literal, step, parameters), reverse=True)
        best_first = iter(movable)
        return [next(best_first) if is_learnable(literal) else literal for literal in literals]

    def _chances(self, passages: Sequence[Described], step: int) -> list[float]:
        """One that has learnt nothing of passages leaves them to the score that we ship."""
        ranking = self if any(trait.startswith("passage ") for trait in self.weights) else _shipped()
        weight_of = defaultdict(float, ranking.weights).__getitem__
        sums = (sum(map(mul, traits.values(), map(weight_of, traits))) for _, traits in passages)
        return [_chance(ranking.bias + log_odds) for log_odds in sums]

    def _worth(self, literal: LiteralValue, step: int, parameters: Collection[str]) -> float:
        log_odds = self.bias
        for trait, amount in traits_of(literal, step, parameters).items():
            log_odds += amount * self.weights.get(trait, 0)
        return _chance(log_odds) / (1 + len(_PIECE.findall(literal.value)))


def chances_of(passages: Sequence[Described], step: int, ranking: Ranking | None) -> list[float]:
    """For each passage, the chance that the agent needs it soon."""
    return (ranking or _shipped())._chances(passages, step)


@cache
def _shipped() -> Ranking:
    return Ranking.model_validate_json(files(__package__).joinpath("passages.json").read_bytes())


def _chance(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def is_learnable(literal: LiteralValue) -> bool:
    """The rest have rules of their own: what a prompt or the application asks for, the user's words, bare figures."""
    return not (was_asked_for(literal) or literal.kind == QUOTATION or is_bare_figure(literal))
