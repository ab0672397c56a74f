"""A trigger and a compressor, as one value."""

from dataclasses import dataclass

from pairctx.triggers import Trigger

from ._compressors import Compressor
from ._errors import SettingsError


@dataclass(frozen=True)
class Policy:
    trigger: Trigger
    compressor: Compressor

    def __post_init__(self) -> None:
        if not callable(self.trigger) or isinstance(self.trigger, type):
            raise SettingsError(f"a trigger is a TokenBudget(...) or a function of Signals, not {self.trigger!r}")
