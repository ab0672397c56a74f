"""Draw the README's picture: the views before and after a real boundary, in an invented chat.

It has two halves, so that they stand side by side on a wide page and stack on a phone. usage: picture.py [FOLDER]
"""

import json
import re
import sys
import textwrap
from html import escape
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from pairctx.middleware import Compactor, Extract
from pairctx.offline import Conversation, simulate
from pairctx.triggers import TokenBudget

BUDGET = 2_000
MARKED = re.compile(r"(never to a gift card|PX-2231|Refunded)")  # what the agent must not forget

WIDTH = 340
MARGIN = 8
HEADING = 38
LINE = 15
COLUMNS = 42
LONGEST_RESULT = 4  # lines
# Every part paints its own background, so the picture reads the same on a light page and on a dark one.
FILLS = {"user": "#dbeafe", "agent": "#ffffff", "tool": "#e9edf2", "pairctx": "#dcfce7"}
ROLES = {"human": "user", "ai": "agent", "tool": "tool"}


def tool_turn(tool, result, **arguments):
    call = {"name": tool, "args": arguments, "id": tool}
    return [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=tool)]


def chat():
    filler = " Keep the box and all of its packing until we have seen it."
    notes = "A desk lamp, wrapped in paper and checked for scratches by the morning shift." + filler * 50
    terms = "A claim for damage is paid if the parcel was packed with care, and reported without delay." + filler * 81
    return [
        HumanMessage("Order A-1042 came broken. Refund it, but never to a gift card. Then claim from the courier."),
        *tool_turn("get_order", json.dumps({"tracking": "PX-2231", "notes": notes}), order_id="A-1042"),
        *tool_turn("refund", "Refunded.", order_id="A-1042"),
        *tool_turn("read_claim_terms", terms),
        *tool_turn("open_claim", "To go on with this claim, give the tracking number of the damaged parcel."),
        AIMessage("It is PX-2231."),
    ]


def wrapped(text):
    return [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, COLUMNS) or [""]]


def cards_of(view):
    """The author and the lines of each message. pairctx's block gets a card of its own."""
    cards = []
    for message in view:
        role = ROLES[message.type]
        text, tag, block = message.text.partition("<earlier_history>")
        for call in getattr(message, "tool_calls", []):
            arguments = ", ".join(f"{name}={value}" for name, value in call["args"].items())
            text += f"{call['name']}({arguments})"
        lines = wrapped(f"{role}: {text.strip()}")
        if role == "tool" and len(lines) > LONGEST_RESULT:
            lines = [*lines[: LONGEST_RESULT - 1], f"… and {len(lines) - LONGEST_RESULT + 1} more lines"]
        cards.append((role, lines))
        if tag:
            cards.append(("pairctx", wrapped(tag + block)))
    return cards


def height_of(lines):
    return len(lines) * LINE + MARGIN


def draw_card(role, lines, top):
    width = WIDTH - 2 * MARGIN
    shapes = [f'<rect x="{MARGIN}" y="{top}" width="{width}" height="{height_of(lines)}" rx="5" fill="{FILLS[role]}"/>']
    for number, line in enumerate(lines, start=1):
        text = MARKED.sub(r'<tspan fill="#b3261e" font-weight="bold">\1</tspan>', escape(line))
        text = re.sub(f"^{role}:", rf'<tspan font-weight="bold">{role}:</tspan>', text)
        shapes.append(f'<text x="{2 * MARGIN}" y="{top + number * LINE}">{text}</text>')
    return shapes


def draw(title, cards, height):
    shapes = [
        f'<rect width="{WIDTH}" height="{height}" rx="8" fill="#334155"/>',
        f'<text x="{2 * MARGIN}" y="25" fill="#ffffff" font-family="sans-serif" font-size="15">{title}</text>',
    ]
    top = HEADING
    for role, lines in cards:
        shapes += draw_card(role, lines, top)
        top += height_of(lines) + MARGIN // 2
    size = f'width="{WIDTH}" height="{height + MARGIN}" viewBox="0 0 {WIDTH} {height + MARGIN}"'
    font = 'font-family="Menlo, Consolas, monospace" font-size="12" fill="#111827"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *shapes, "</svg>", ""])


def height_for(cards):
    return HEADING + sum(height_of(lines) + MARGIN // 2 for _, lines in cards) + MARGIN // 2


folder = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs")
compactor = Compactor(Extract(), trigger=TokenBudget(BUDGET))
[boundary] = simulate([Conversation("refund", chat())], compactor).boundaries
before = cards_of(boundary.before)
after = cards_of(boundary.after)
height = max(height_for(before), height_for(after))
halves = {
    "before.svg": draw(f"Before: {boundary.tokens_before:,} tokens, over the budget", before, height),
    "after.svg": draw(f"After: {boundary.tokens_after:,} tokens", after, height),
}
for name, drawing in halves.items():
    (folder / name).write_text(drawing, encoding="utf-8")
    print(f"Wrote {folder / name}")
