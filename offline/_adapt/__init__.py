"""Rewrite the compression prompt from the boundaries that did harm."""

from .acon import acon
from .estimate import Estimate, estimate
from .evidence import Evidence, gather
from .grounds import SuiteGround, TapeGround
from .pair import Adaptation, pair, prompt_in
from .verdict import verdict

__all__ = [
    "Adaptation",
    "Estimate",
    "Evidence",
    "SuiteGround",
    "TapeGround",
    "acon",
    "estimate",
    "gather",
    "pair",
    "prompt_in",
    "verdict",
]
