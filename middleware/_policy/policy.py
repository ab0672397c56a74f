"""A trigger and a compressor, as one value that can be saved and swapped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from pairctx.triggers import Never, Prices, Trigger
from pairctx.triggers._features import TOOL_KINDS
from pairctx.triggers._signals import needs_window, require_trigger

from .._compressors import Compressor, Fold, last_stage
from .._errors import SettingsError
from .._literals import Ranking
from .._messages import digest
from .._parts import Shares
from .._view import UNKNOWN_POLICY
from .files import PolicyReader, beside, errors_naming, write
from .kinds import changed_settings, describe


@dataclass(frozen=True)
class Policy:
    """Says when and how to compact, as one value that can be saved, loaded and swapped."""

    trigger: Trigger
    """This decides when to compact."""
    compressor: Compressor
    """This writes what replaces the folded turns."""
    _: KW_ONLY
    name: str = "policy"
    """This names the policy in events, logs and reports."""
    shadows: Mapping[str, Trigger] = field(default_factory=dict)
    """These triggers, by name, are asked at every step and logged, but never act."""
    canary: "Canary | None" = None
    """This gives a fraction of the threads to a second policy."""
    tool_kinds: Mapping[str, str] = field(default_factory=dict)
    """This maps a tool's name to "read", "write" or "session", where a guess from the name would be wrong."""
    shares: Shares = field(default_factory=Shares)
    """This says how the budget is divided between the parts of a view."""
    ranking: Ranking | None = None
    """This is the order of literals that `tune` has learnt. Without one, the built-in order is used."""
    prices: Prices | None = None
    """The prices of the agent's model, in place of the listed ones. They hold whatever usage it reports."""
    recall: bool = True
    """With `False`, pairctx gives the agent no `recall_history` tool, and later views have no handles."""
    paused: bool = False
    """This stops all compaction: also a canary's, that of a call's own policy, and one that is asked for."""
    withdrawn: Sequence[str] = ()
    """No thread may go on using a summary that was written under a policy with one of these hashes."""

    def __post_init__(self) -> None:
        if not isinstance(self.shadows, Mapping):
            raise SettingsError("shadows must map names to triggers")
        for trigger in (self.trigger, *self.shadows.values()):
            require_trigger(trigger)
        if not isinstance(self.compressor, Compressor) or isinstance(self.compressor, type):
            raise SettingsError(f"a policy needs a compressor, such as Summarize(model), not {self.compressor!r}")
        if not isinstance(self.name, str) or not self.name:
            raise SettingsError(f"a policy's name must be text, not {self.name!r}")
        if not isinstance(self.tool_kinds, Mapping) or any(kind not in TOOL_KINDS for kind in self.tool_kinds.values()):
            raise SettingsError(f"each tool's kind must be 'read', 'write' or 'session'; got {self.tool_kinds!r}")
        if not isinstance(self.shares, Shares):
            raise SettingsError(f"shares must be a Shares(...), not {self.shares!r}")
        if not isinstance(self.ranking, Ranking | None):
            raise SettingsError(f"ranking must be a Ranking, such as Ranking.load(path), not {self.ranking!r}")
        if not isinstance(self.prices, Prices | None):
            raise SettingsError(f"prices must be a Prices(...), not {self.prices!r}")
        if not isinstance(self.canary, Canary | None):
            raise SettingsError(f"canary must be a Canary(policy, share), not {self.canary!r}")
        if not isinstance(self.recall, bool):
            raise SettingsError(f"recall must be true or false, not {self.recall!r}")
        if not isinstance(self.paused, bool):
            raise SettingsError(f"paused must be true or false, not {self.paused!r}")
        object.__setattr__(self, "withdrawn", _hashes(self.withdrawn))
        self._require_not_in_force(self.withdrawn)

    @staticmethod
    def load(path: str | PathLike[str], model: Any = None) -> "Policy":
        """Read a policy file once. To follow its edits, give its path to a `Compactor` instead.

        Args:
            path: The TOML file.
            model: The chat model that writes the summaries, or its name as "provider:model". A policy that writes none
                needs no model.

        Raises:
            SettingsError: The file, or one that it names, cannot be used.
        """
        if not isinstance(path, str | PathLike):
            raise SettingsError(f"expected a Policy or the path of a policy file, not a {type(path).__name__}")
        return load(Path(path), PolicyReader(model))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a policy file. Any prompt, ranking or risk model that it names is written beside it.

        Args:
            path: The TOML file to write.
        """
        save(self, Path(path))

    @cached_property
    def hash(self) -> str:
        """This identifies the policy's settings. Its name, model, shadows and canary do not change it."""
        parts = [describe(self.trigger), describe(self.compressor), *sorted(self.tool_kinds.items())]
        if shares := changed_settings(self.shares):
            parts.append(shares)
        if self.ranking:
            parts.append({"ranking": self.ranking.hash})
        if self.prices:
            parts.append({"prices": {name: float(price) for name, price in changed_settings(self.prices).items()}})
        if not self.recall:
            parts.append({"recall": False})
        if self.paused:
            parts = ["paused"]
        return digest(*parts)[:12]

    @cached_property
    def _gives_recall(self) -> bool:
        """A baseline stays as it was published."""
        stage = last_stage(self.compressor)
        return self.recall and isinstance(stage, Fold) and stage.keeps_literals

    @cached_property
    def _while_paused(self) -> "Policy":
        return replace(self, trigger=Never(), name="paused", canary=None)

    def _require_not_in_force(self, withdrawn: Sequence[str]) -> None:
        if not withdrawn or self.paused:
            return
        if self.hash in withdrawn:
            raise SettingsError(f"the policy {self.hash} is withdrawn, but {self.name!r} is that very policy")
        if self.canary and self.canary.share:
            self.canary.policy._require_not_in_force(withdrawn)

    @property
    def _needs_window(self) -> bool:
        if self.canary and self.canary.policy._needs_window:
            return True
        return any(map(needs_window, (self.trigger, *self.shadows.values())))

    @property
    def _is_its_own_canary(self) -> bool:
        """The log knows an arm by its name and hash, so it could not tell these two apart."""
        return self.canary is not None and (self.canary.policy.name, self.canary.policy.hash) == (self.name, self.hash)

    def _for_thread(self, thread: str) -> "Policy":
        if self.canary and self.canary._includes(thread):
            return self.canary.policy
        return self


@dataclass(frozen=True)
class Canary:
    """Gives a fraction of the threads to a second policy. A thread gets the same policy in every process."""

    policy: Policy
    """This is the policy to try. It cannot have a canary of its own."""
    share: float
    """This is the fraction of threads that get it, from 0 to 1. Raising it moves no thread back."""
    draw: str = ""
    """This is any name for the experiment. Canaries with different names get independent sets of threads."""

    def __post_init__(self) -> None:
        require_share("the canary's share", self.share)
        if not isinstance(self.policy, Policy) or self.policy.canary:
            raise SettingsError("a canary needs a Policy that has no canary of its own")
        if self.policy.paused or self.policy.withdrawn:
            raise SettingsError("paused and withdrawn hold for all threads: set them in the main policy")
        if not isinstance(self.draw, str):
            raise SettingsError(f"a canary's draw must be text, not {self.draw!r}")

    def _includes(self, thread: str) -> bool:
        return in_share(thread, self.share, f"canary {self.draw}" if self.draw else "canary")


def load(path: Path, reader: PolicyReader, *, as_canary: bool = False) -> Policy:
    with errors_naming(path):
        settings = reader.settings(path, as_canary=as_canary)
        if canary := settings.get("canary"):
            settings["canary"] = Canary(**canary | {"policy": load(canary["policy"], reader, as_canary=True)})
        return Policy(**settings)


def save(policy: Policy, path: Path, given: Compressor | None = None) -> None:
    """`given` is the compressor that the application supplies, which the file then leaves to it."""
    settings: dict[str, Any] = {"name": policy.name, "trigger": policy.trigger}
    if policy.compressor is not given:
        settings["compressor"] = policy.compressor
    optional = {
        "ranking": policy.ranking,
        "paused": policy.paused,
        "withdrawn": policy.withdrawn,
        "shadows": policy.shadows,
        "tools": policy.tool_kinds,
        "shares": changed_settings(policy.shares),
    }
    settings |= {key: value for key, value in optional.items() if value}
    if policy.prices:
        settings["prices"] = changed_settings(policy.prices)
    if not policy.recall:
        settings["recall"] = False
    if policy.canary:
        file = beside(path, "canary.toml")
        save(policy.canary.policy, file, given)
        settings["canary"] = {"policy": file.name, "share": policy.canary.share}
        if policy.canary.draw:
            settings["canary"]["draw"] = policy.canary.draw
    write(path, settings)


def _hashes(given: object) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else given
    if not isinstance(listed, list | tuple | set | frozenset):
        raise SettingsError(f"withdrawn must be a list of policies' hashes, not {given!r}")
    hashes = tuple(item.strip().lower() if isinstance(item, str) else item for item in listed)
    for item in hashes:
        if not isinstance(item, str) or not re.fullmatch(f"[0-9a-f]{{12}}|{UNKNOWN_POLICY}", item):
            raise SettingsError(f"withdrawn takes a policy's hash, as 12 characters of text; {item!r} is none")
    return hashes


def in_share(thread: str, share: float, purpose: str) -> bool:
    """The answer is the same in every process, and independent between purposes."""
    digits = 12
    draw = int(digest(purpose, thread)[:digits], 16)
    return bool(draw < share * 16**digits)


def require_share(name: str, share: object) -> None:
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
        raise SettingsError(f"{name} must be a number from 0 to 1, not {share!r}")
