"""The policy in force: swapped in process, following a file, or overridden for one call."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pairctx.triggers._log import log

from .._compressors import Compressor
from .._errors import SettingsError
from .._io import Operation, Routine
from .files import PolicyReader, fingerprint
from .policy import Policy, load
from .tables import Context, PartsTable

Requirement = Callable[[Policy], None]
"""It raises SettingsError for a policy that cannot work where the compactor is used."""

_CHECK_SECONDS = 1.0


class Deployment(NamedTuple):
    """A policy with its canary and shadows, and when this process took it up."""

    policy: Policy
    since: datetime


class LivePolicy:
    """A file is checked when a step needs it, at most once a second, so there is no thread to lose in a fork."""

    def __init__(self, policy: Policy | Path, model: Compressor | None) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._requirements: dict[str, Requirement] = {}
        self._path: Path | None = None
        self._sources: dict[Path, object] = {}
        self._checked_at = 0.0
        self._policy = self._take(policy)
        self._first = self._policy
        self.deployment = Deployment(self._policy, datetime.now(UTC))
        self._warn_of_same_canary()

    @property
    def first_needs_window(self) -> bool:
        return self._policy is self._first and self._first._needs_window

    def current(self) -> Policy:
        if self._is_due():
            self._follow()
        return self._policy

    def for_call(self, thread: str, override: Any) -> Routine[Policy]:
        """The policy for one call of the agent's model. `override` is what that call's config asks for."""
        if self._is_due():
            with suppress(TimeoutError):  # a file system that hangs must not hold the agent
                yield Operation(self._follow, timeout=_CHECK_SECONDS)
        main = self._policy
        if main.paused:
            return main._while_paused
        policy = main._for_thread(thread)
        if override is None:
            return policy
        overridden = override if isinstance(override, Policy) else self._with_parts(policy, override)
        self._check(overridden)
        return overridden._while_paused if overridden.paused else overridden

    def withdrawn_for(self, policy: Policy) -> Collection[str]:
        """A call that asks for a withdrawn policy keeps its summaries, or it would pay for one at every step."""
        return [withdrawn for withdrawn in self._policy.withdrawn if withdrawn != policy.hash]

    def swap(self, policy: Policy | Path | None, change: Callable[[Policy], Policy]) -> Policy:
        self.current()
        with self._lock:
            old_path = self._path
            old_sources = self._sources
            try:
                base = self._policy if policy is None else self._take(policy)
                self._adopt(change(base))
            except ValueError:
                self._path = old_path
                self._sources = old_sources
                raise
            return self._policy

    def require(self, name: str, requirement: Requirement) -> None:
        """Hold the policy in force, and every later one, to this. It replaces an earlier one of the same name."""
        requirement(self._policy)
        self._requirements = {**self._requirements, name: requirement}

    def _check(self, policy: Policy) -> None:
        for requirement in self._requirements.values():
            requirement(policy)

    def _take(self, policy: Policy | Path) -> Policy:
        if isinstance(policy, Policy):
            self._path = None
            return policy
        reader = PolicyReader(self._model)
        self._path = policy.absolute()
        try:
            return load(self._path, reader)
        finally:
            self._sources = reader.sources
            self._checked_at = time.monotonic()

    def _is_due(self) -> bool:
        return self._path is not None and time.monotonic() - self._checked_at > _CHECK_SECONDS

    def _has_changed(self) -> bool:
        return any(fingerprint(path) != seen for path, seen in self._sources.items())

    def _follow(self) -> None:
        if not self._lock.acquire(timeout=_CHECK_SECONDS / 2):
            self._checked_at = time.monotonic()
            return
        try:
            if self._path and self._is_due() and self._has_changed():
                self._adopt(self._take(self._path))
        except Exception as error:
            log(logging.ERROR, "pairctx.policy.rejected", cause=str(error), kept=self._policy.hash)
        finally:
            self._checked_at = time.monotonic()
            self._lock.release()

    def _adopt(self, policy: Policy) -> None:
        self._check(policy)
        self._policy = policy
        self.deployment = Deployment(policy, datetime.now(UTC))
        log(logging.INFO, "pairctx.policy.swapped", policy=policy.name, policy_hash=policy.hash)
        self._warn_of_same_canary()

    def _warn_of_same_canary(self) -> None:
        if self._policy._is_its_own_canary:
            log(logging.WARNING, "pairctx.policy.same_canary", policy=self._policy.name, policy_hash=self._policy.hash)

    def _with_parts(self, policy: Policy, table: Any) -> Policy:
        try:
            parts = PartsTable.read(table, Context(self._model, _no_file))
        except SettingsError as error:
            raise SettingsError(f"the config's 'pairctx_policy': {error}") from None
        return replace(policy, name="override", withdrawn=(), **parts)


def _no_file(name: str) -> Path:
    """A call's config may come from an API's client."""
    raise ValueError("it names a file, which only a policy file may do")
