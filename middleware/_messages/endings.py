"""How a reply ended, in each provider's words."""

import re

from langchain_core.messages import BaseMessage

from .forms import blocks

_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
# Joining a stream's chunks repeats a reason that came in two of them.
_NORMAL_END = re.compile(r"(?:stop_sequence|stop|end_turn|completed?|eos_token|eos)+")
_CUT_OFF = {"length", "model_length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"}
_REFUSED = {"refusal", "content_filter", "content_filtered", "safety", "guardrail_intervened"}


def was_refused(reply: BaseMessage) -> bool:
    if reply.additional_kwargs.get("refusal") or _REFUSED.intersection(_stop_reasons(reply)):
        return True
    return any(block.get("refusal") for block in blocks(reply.content))


def was_cut_off(reply: BaseMessage) -> bool:
    return bool(_CUT_OFF.intersection(_stop_reasons(reply)))


def abnormal_end(reply: BaseMessage) -> str | None:
    """Why the reply stopped, unless that was a normal end or the model gives no reason."""
    reasons = _stop_reasons(reply)
    if not reasons or _NORMAL_END.fullmatch(reasons[0]):
        return None
    return reasons[0]


def _stop_reasons(reply: BaseMessage) -> list[str]:
    reasons = map(reply.response_metadata.get, _STOP_KEYS)
    return [reason.lower() for reason in reasons if reason and isinstance(reason, str)]
