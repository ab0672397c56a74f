"""Write a logged thread's summaries again under another policy, at the same points and budgets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from langchain_core.messages import SystemMessage

from pairctx.middleware import Compactor, Policy
from pairctx.middleware._compactor import engine_of
from pairctx.middleware._compressors import last_link
from pairctx.middleware._engine import Request
from pairctx.middleware._io import run
from pairctx.middleware._messages import digest
from pairctx.middleware._policy import describe
from pairctx.middleware._view import Frame, with_other_block
from pairctx.triggers import TokenBudget

from .._episodes import NO_TIMEOUT, patient_hooks
from .._jobs import Job, Lab, Meter
from .._log import Encoder
from .._replay import Case

Options = dict[str, Any]
"""Arguments for a `Compactor`: the application's settings that shape a view, and that a policy does not hold."""


def options_of(compactor: Compactor) -> Options:
    settings = engine_of(compactor).settings
    layout = settings.layout
    return {
        "keep_patterns": tuple(settings.finder.privacy.keep),
        "never_keep": tuple(settings.finder.privacy.never),
        "pin": layout.pin,
        "plan_tools": tuple(layout.plan_tools),
        "keep_turns": layout.keep_turns,
        "keep_thinking": layout.keep_thinking,
        "token_counter": layout.counter._custom,
    }


def fingerprint(options: Options) -> str:
    """Return a digest, since a pattern may itself spell out a secret."""
    patterns = [[(item.pattern, item.flags) for item in options[name]] for name in ("keep_patterns", "never_keep")]
    return digest(patterns, describe(tuple(options.values())))


def recompressed(lab: Lab, phase: str, policy: Policy, options: Options, cases: Sequence[Case]) -> list[Case]:
    """Return the boundaries, each with the summary that this policy writes for it."""
    threads = [list(group) for _, group in groupby(cases, key=lambda case: case.boundary.thread)]
    about = {"job": "recompression", "policy_hash": policy.hash}
    jobs = [Job(group[0].boundary.thread, about, partial(_recompress, policy, options, group)) for group in threads]
    rewritten = []
    for group, piece in zip(threads, lab.run(phase, jobs), strict=True):
        if piece.row.status != "done":
            continue
        for case, summary in zip(group, piece.row.result["summaries"], strict=True):
            rewritten.append(_with_summary(case, summary))
    return rewritten


def _recompress(
    policy: Policy, options: Options, cases: Sequence[Case], meter: Meter, encoder: Encoder
) -> tuple[dict[str, Any], list[Any]]:
    engine = engine_of(Compactor(policy=policy, timeout=NO_TIMEOUT, **options))
    states: dict[str, Any] = {}
    summaries = []
    for case in cases:
        boundary = case.boundary
        budget = TokenBudget(boundary.budget or boundary.tokens_before)
        request = Request(
            transcript=case.history,
            saved=_latest_state(case, states),
            frame=Frame([SystemMessage(text) for text in boundary.system], boundary.tools),
            cache_key=boundary.id,
            override=replace(policy, trigger=budget, compressor=last_link(policy.compressor), canary=None),
            focus="",
        )
        _, outcome = run(engine.step(request, hooks=patient_hooks(meter)))
        if outcome.view is None:
            raise ValueError(f"compaction failed at the boundary {boundary.id}")
        if meter.errors and outcome.boundary and outcome.boundary.fallback:
            raise meter.errors[-1][1]
        states[boundary.id] = outcome.view.state.dump()
        summaries.append(outcome.view.state.block)
    return {"summaries": summaries}, []


def _latest_state(case: Case, states: dict[str, Any]) -> Any:
    """The state after the last boundary before this one that was made again, if there is one."""
    unseen = dict(case.thread)
    earlier = case.boundary.previous
    while earlier in unseen and earlier not in states:
        earlier = unseen.pop(earlier).previous
    return states.get(earlier or "")


def _with_summary(case: Case, summary: str) -> Case:
    post = with_other_block(case.view("post"), case.boundary.summary, summary)
    return replace(case, boundary=case.boundary.model_copy(update={"post": post}))
