"""Run a suite's tasks from end to end under a policy."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pairctx.middleware import Policy, StepRecord
from pairctx.middleware._frame import name_of

from .._errors import Stopped, SuiteError
from .._jobs import Job, Lab, Meter
from .._log import Encoder, PendingStep, Transcript
from .play import Play
from .suite import MENDING, Suite, max_steps, name_of_suite, opened


@dataclass(frozen=True)
class Run:
    task: str
    thread: str
    reward: float
    steps: int
    boundaries: int
    fallbacks: int
    peak_input: int
    tokens: int
    """The agent's and the compressor's."""
    ending: str
    messages: list[Any]

    @property
    def passed(self) -> bool:
        return self.reward >= 1 - 1e-6


def run_episodes(
    lab: Lab,
    phase: str,
    suite: Suite,
    policies: Sequence[Policy],
    tasks: Sequence[str],
    runs: int = 1,
    *,
    record: bool = False,
) -> list[list[Run]]:
    """Each policy's runs. One that died of an outage is left out. With `record`, boundaries go to the log."""
    jobs = [
        Job(
            f"{task} ({phase} {n + 1}, {identity(policy)})",
            {"job": "episode", "suite": name_of_suite(suite), "task": task, "policy": identity(policy)},
            partial(_episode, suite, task, replace(policy, canary=None), record),
        )
        for policy in policies
        for task in tasks
        for n in range(runs)
    ]
    work = lab.run(phase, jobs)
    done = [w for w in work if w.row.status == "done"]
    if work and not done:
        raise Stopped(f"every episode died of an outage; run again to resume. The last: {work[-1].row.detail}")
    if done and all(w.row.result["ending"].startswith("error") for w in done):
        raise SuiteError(f"every episode ended in an {done[0].row.result['ending']}. {MENDING}")
    return [
        list(
            {
                w.row.id: Run(w.row.about["task"], w.row.thread, messages=w.messages, **w.row.result)
                for w in done
                if w.row.about["policy"] == identity(policy)
            }.values()
        )
        for policy in policies
    ]


def identity(policy: Policy) -> str:
    """A policy's hash leaves out the model, which the application supplies."""
    model = name_of(getattr(policy.compressor, "model", None))
    return f"{policy.hash} {model}" if model else policy.hash


def _episode(
    suite: Suite, task: str, policy: Policy, record: bool, meter: Meter, encoder: Encoder
) -> tuple[dict[str, Any], list[Any]]:
    with opened(suite, task) as episode:
        recorder = _Recorder(episode, encoder) if record else None
        play = Play(episode, policy, encoder.thread, task, max_steps(episode), meter, recorder)
        result = play.run(episode.input or play.users_reply())
    boundaries = [outcome.step.boundary for _, outcome in play.taken if outcome.step and outcome.step.boundary]
    outage = next((error for role, error in meter.errors if role == "compressor"), None)
    result["fallbacks"] = sum(boundary.fallback is not None for boundary in boundaries)
    if outage and result["fallbacks"]:
        raise outage  # the run measured the fallback, not the policy
    if record:
        encoder.outcome(result["reward"], {})
    spent = meter.tokens["agent"] + meter.tokens["compressor"]
    return result | {"boundaries": len(boundaries), "peak_input": meter.peak_input, "tokens": spent}, play.messages


class _Recorder:
    """Keeps an episode's rows until it ends, so that a run that is killed leaves no half episode in the log."""

    def __init__(self, episode: Any, encoder: Encoder) -> None:
        self._episode, self._encoder, self._transcript = episode, encoder, Transcript()
        self._snapshot: str | None = None

    def at_boundary(self) -> None:
        if hasattr(self._episode, "snapshot"):
            self._snapshot = base64.b64encode(self._episode.snapshot()).decode()

    def record(self, step: StepRecord, /) -> None:
        pending = replace(PendingStep.of(step, self._transcript.update(step)), snapshot=self._snapshot)
        self._encoder.time = datetime.now(UTC)
        self._encoder.step(pending)
