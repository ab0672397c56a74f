"""The view, its saved state, what to fold, and the block that replaces it. Nothing here does I/O."""

from . import shares
from .block import carried_on, find_in_folded, write_block
from .frame import Frame
from .placement import block_in, holds_block, state_behind, with_other_block, without_block
from .plan import Plan, clip_results, plan_folding
from .reader import Reader
from .rewriting import is_bridge
from .shares import part
from .state import STATE_KEY, State
from .view import Layout, View, is_pinned

__all__ = [
    "STATE_KEY",
    "Frame",
    "Layout",
    "Plan",
    "Reader",
    "State",
    "View",
    "block_in",
    "carried_on",
    "clip_results",
    "find_in_folded",
    "holds_block",
    "is_bridge",
    "is_pinned",
    "part",
    "plan_folding",
    "shares",
    "state_behind",
    "with_other_block",
    "without_block",
    "write_block",
]
