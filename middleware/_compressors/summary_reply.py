"""Read a model's reply as a summary, or say why it is none."""

import re
from typing import Any

from langchain_core.messages import AIMessage

from .._errors import UnusableSummary
from .._messages import calls_of, was_cut_off, was_refused
from .contract import Span
from .prompt import Prompt

_INLINE_REASONING = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL)


def summary_in(reply: Any, prompt: Prompt, span: Span) -> str:
    summary = _from_first_heading(_text_of(reply), prompt)
    if span.count(summary) > span.max_tokens:
        raise UnusableSummary("the summary is too long")
    return summary


def _text_of(reply: Any) -> str:
    message = AIMessage(reply) if isinstance(reply, str) else reply
    if was_refused(message):
        raise UnusableSummary("the model refused")
    if was_cut_off(message):
        raise UnusableSummary("the summary was cut off by the output limit")
    if calls_of(message):
        raise UnusableSummary("the model called a tool")
    text = _INLINE_REASONING.sub("", message.text).strip()
    if not text:
        raise UnusableSummary("the summary is empty")
    return text


def _from_first_heading(text: str, prompt: Prompt) -> str:
    """Only top-level sections are required, however they are marked up."""
    top_level = min(section.level for section in prompt.sections)
    titles = [section.title for section in prompt.sections if section.level == top_level]
    starts = []
    for title in titles:
        words = r"(?:\W|and)+".join(re.findall(r"\w+", title)) or re.escape(title)
        heading = re.search(rf"^[#* \d.]*{words}[^\w\n]*?(?::|$)", text, re.IGNORECASE | re.MULTILINE)
        if not heading:
            raise UnusableSummary(f"the summary lacks the section {title!r}")
        starts.append(heading.start())
    return text[min(starts) :]
