"""Rewrite the compression prompt from the boundaries that did harm.

Start at `pair`, which is the method's four steps. `acon` is the baseline that it is compared with. Both fill in an
`Adaptation`, and both work on a ground, a suite or a log, which gives them boundaries and tries out their candidates.
`estimate` says what a run would cost, and `verdict` says what one found.
"""

from .acon import acon
from .adaptation import Adaptation
from .estimate import Estimate, estimate
from .evidence import Evidence, gather
from .grounds import SuiteGround, TapeGround
from .pair import pair
from .selection import prompt_in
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
