"""The policy in force: swapped in process, following a file, or overridden for one call."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pairctx.triggers._log import log

from ._compressors import Compressor
from ._effects import Effect, Effects
from ._errors import SettingsError
from ._policy import Policy
from ._policy_file import PolicyReader, checked, fingerprint
from ._step import Request

_CHECK_SECONDS = 1.0


class LivePolicy:
    """A file is checked when a step needs it, at most once a second, so there is no thread to lose in a fork."""

    def __init__(self, policy: Policy | Path, model: Compressor | None) -> None:
        self._model, self._lock = model, threading.Lock()
        self._blind_adapter: str | None = None
        self._path: Path | None = None
        self._sources: dict[Path, object] = {}
        self._checked_at = 0.0
        self._policy = self._first = self._take(policy)

    @property
    def first_needs_window(self) -> bool:
        return self._policy is self._first and self._first._needs_window

    def current(self) -> Policy:
        if self._is_due():
            self._follow()
        return self._policy

    def for_request(self, request: Request) -> Effects[Policy]:
        if self._is_due():
            with suppress(TimeoutError):  # a file system that hangs must not hold the agent
                yield Effect(self._follow, timeout=_CHECK_SECONDS)
        policy = self._policy._for_thread(request.name)
        return policy if request.override is None else self._overridden(policy, request.override)

    def swap(self, policy: Policy | Path | None, change: Callable[[Policy], Policy]) -> Policy:
        self.current()
        with self._lock:
            before = self._path, self._sources
            try:
                self._adopt(change(self._policy if policy is None else self._take(policy)))
            except ValueError:
                self._path, self._sources = before
                raise
            return self._policy

    def serve_blind(self, adapter: str) -> None:
        """From now on, refuse any policy that needs the agent's window."""
        self._require_window(self._policy, adapter)
        self._blind_adapter = adapter

    def _take(self, policy: Policy | Path) -> Policy:
        if isinstance(policy, Policy):
            self._path = None
            return policy
        reader, self._path = PolicyReader(self._model), policy.absolute()
        try:
            return reader.load(self._path)
        finally:
            self._sources, self._checked_at = reader.sources, time.monotonic()

    def _is_due(self) -> bool:
        return self._path is not None and time.monotonic() - self._checked_at > _CHECK_SECONDS

    def _follow(self) -> None:
        if not self._lock.acquire(timeout=_CHECK_SECONDS / 2):
            self._checked_at = time.monotonic()
            return
        try:
            if self._path and self._is_due() and any(fingerprint(p) != was for p, was in self._sources.items()):
                self._adopt(self._take(self._path))
        except Exception as error:
            log(logging.ERROR, "pairctx.policy.rejected", cause=str(error), kept=self._policy.hash)
        finally:
            self._checked_at = time.monotonic()
            self._lock.release()

    def _adopt(self, policy: Policy) -> None:
        self._require_window(policy, self._blind_adapter)
        self._policy = policy
        log(logging.INFO, "pairctx.policy.swapped", policy=policy.name, policy_hash=policy.hash)

    def _overridden(self, policy: Policy, override: Any) -> Policy:
        if not isinstance(override, Policy):
            # This may come from an API's client, so it can name no file.
            parts, reader = (
                checked(override, "the config's 'pairctx_policy'", ("trigger", "compressor")),
                PolicyReader(self._model),
            )
            if "trigger" in parts and not callable(parts["trigger"]):
                parts["trigger"] = reader.trigger(parts["trigger"])
            if "compressor" in parts and not isinstance(parts["compressor"], Compressor):
                parts["compressor"] = reader.compressor(parts["compressor"])
            override = replace(policy, name="override", **parts)
        self._require_window(override, self._blind_adapter)
        overridden: Policy = override
        return overridden

    @staticmethod
    def _require_window(policy: Policy, adapter: str | None) -> None:
        if adapter and policy._needs_window:
            raise SettingsError(f"{adapter}() cannot see the agent's window, so a budget's fraction needs window= too")
