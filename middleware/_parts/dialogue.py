"""The user's earlier messages, word for word and in their own turns, with the replies that they answered."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from .._messages import media_in, text_of
from .._view import (
    Form,
    asks_a_question,
    has_users_words,
    in_form,
    is_bridge,
    is_final_reply,
    is_from_user,
    key_of,
    open_requests,
    without_timers,
)
from .allocate import Cap, Item, Tier
from .scene import Offer, Scene
from .shares import least_block, part
from .window import form_within

_SHORT = 64
"""So many tokens of each message are kept before more of any is."""
_LONGEST_SHORT_ANSWER = 40  # in characters
_LONGEST_ANSWER = 200  # a longer message says itself what it is about
_LONGEST_QUESTION = 400
_MOST_ALIKE = 3
_ANSWERED_SHARE = 1 / 8
_SUBJECT_SHARE = 1 / 4
_BRIEF_SHARE = 1 / 3
_MOST_FOR_BRIEF = 300
_LEAST_FOR_REPLIES = 300
_ENOUGH_FOR_A_PLAN = 1_500
_TOKENS_OF_A_BRIDGE = 14
_SENTENCE_START = re.compile(r"(?<=[.!])\s+|(?<=[\n\u3002\uff01])")
_STEP_OF_A_PLAN = re.compile(r"^\W*2[.)]\s", re.MULTILINE)

_WORTH_OF_OPEN_REQUEST = 100
_WORTH_OF_A_MESSAGE = 5
_WORTH_OF_A_PLAN = 2
_WORTH_OF_MORE = 0.2
_WORTH_OF_BRIEF = 0.1
_WORTH_OF_A_REPLY = 0.002


def dialogue(scene: Scene) -> Offer:
    if not (scene.is_planning and scene.setting.shares.user_messages):
        return Offer()
    talk = _Talk(scene)
    return Offer([*talk.open_exchange(), *talk.messages(), *talk.replies()])


class _Talk:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._view = scene.view
        self._turns = scene.view.own_turns
        self._cap = scene.cap("user_messages")
        self._first: dict[int, Item] = {}
        """For each turn that is on offer, the item that brings it into view."""
        self._paid: dict[int, int] = {}
        """And the tokens of its fullest form so far."""

    def open_exchange(self) -> Iterator[Item]:
        """The reply that "The second" answers, and the draft of which the agent asked "Into which language?"."""
        request = next(iter(open_requests(self._turns)), None)
        reply = next((at for at, answer in self._answers.items() if answer == request), None)
        if reply is None:
            return
        if not self._view.shows(reply):
            room = max(part(self._scene.budget, _ANSWERED_SHARE), _SHORT)
            yield self._fuller(reply, room, _WORTH_OF_OPEN_REQUEST, None)
        room = part(self._scene.budget, _SUBJECT_SHARE)
        at = reply - 1
        while asks_a_question(self._text(reply)) and at >= 0 and is_from_user(self._turns[at]):
            room -= self._scene.size(self._turns[at].entries)
            if room >= 0 and not self._view.shows(at):
                yield self._with_question(self._fuller(at, self._scene.budget, _WORTH_OF_OPEN_REQUEST, None), at)
            at -= 1

    def messages(self) -> Iterator[Item]:
        """They are taken newest first with none skipped, so that none is seen without a later correction of it."""
        for answer in filter(self._view.shows, self._questions):
            yield self._with_question(Item(Tier.PROMISED, 0, _WORTH_OF_OPEN_REQUEST), answer)
        later: list[Item] = []
        least = 0
        for at, is_routine in self._earlier_messages():
            if at in self._first or (least > self._cap.tokens and at not in self._brief):
                continue
            item = self._fuller(at, _SHORT, _WORTH_OF_MORE / 2 if is_routine else _WORTH_OF_A_MESSAGE, self._cap, later)
            item = self._with_question(item, at)
            if at in self._brief and least + item.tokens > self._cap.tokens:
                # Past the user's share it may still stay, but only after the rest of what is promised.
                item.cap = None
                item.worth = _WORTH_OF_BRIEF
            yield item
            if not is_routine:
                later = [item]
                least += item.tokens
            for tokens in (self._cap.tokens // 4, self._cap.tokens // 2, self._cap.tokens - _TOKENS_OF_A_BRIDGE):
                if item.forms[key_of(self._turns[at])].cuts_text and tokens > _SHORT:
                    item = self._fuller(at, tokens, _WORTH_OF_MORE * _SHORT / tokens, self._cap, [item])
                    yield item

    def replies(self) -> Iterator[Item]:
        """A reply may have been corrected since, so it is shown only while every later one is shown whole.

        A plan that the user approved needs only the later plans, and the ends of the reply that followed it.
        """
        for_plans = Cap("replies", max(self._cap.tokens // 3, min(self._cap.tokens, _ENOUGH_FOR_A_PLAN)))
        cap = Cap("replies", max(for_plans.tokens, _LEAST_FOR_REPLIES))
        later: list[Item] = []
        later_plans: list[Item] = []
        are_later_ones_whole = True
        said = set()
        promised = set(self._first)
        following = {at: later_one for later_one, at in pairwise(self._answers)}
        for at, answer in self._answers.items():
            text = self._text(at)
            has_own_question = at in self._brief and self._may_stay(self._asked_before(at))
            is_repeat = text and text in said and not has_own_question  # a second "Yes" answers something else
            if self._view.shows(at) or is_repeat:
                continue
            said.add(text)
            asked = self._asked_before(at)
            if not (self._may_stay(asked) and self._may_stay(answer)):
                break
            around = [self._first[turn] for turn in (asked, at, answer) if turn in self._first]
            if self._is_approved_plan(at, answer):
                around = [self._first[turn] for turn in (at, answer) if turn in self._first]
                plan = self._fuller(at, None, _WORTH_OF_A_PLAN, for_plans, [*later_plans, *around])
                if at in following and not (following[at] in promised or self._view.shows(following[at])):
                    plan = self._with_opening_of(following[at], plan)
                promised.add(at)
                later_plans = [plan]
                later = [*later, *later_plans]
                yield from later_plans
            elif at in self._brief:
                later = [self._fuller(at, None, _WORTH_OF_BRIEF, None, [*later, *around])]
                yield from later
            elif are_later_ones_whole:
                item = self._fuller(at, None, _WORTH_OF_A_REPLY, cap, [*later, *around])
                later = [replace(item, tier=Tier.USEFUL)]
                are_later_ones_whole = item.tokens <= max(self._cap.tokens // 4, _SHORT // 2)
                yield from later if are_later_ones_whole else ()

    def _fuller(self, at: int, tokens: int | None, worth: float, cap: Cap | None, needs: Sequence[Item] = ()) -> Item:
        """The item that shows up to so many tokens of a turn, or all of it."""
        turn = self._turns[at]
        if turn.role == "assistant" and is_final_reply(turn) and len(turn.entries) > 1:
            form, size = Form(), self._scene.size(self._view.shown_turn(at))  # a structured reply
        else:
            form, size = form_within(self._view, at, tokens)
        # In a transcript that is replaced, joined messages could never be told apart again.
        form = form._replace(joins=not self._scene.setting.replaces)
        if self._scene.setting.replaces:
            size += _TOKENS_OF_A_BRIDGE
        added = size - self._paid.get(at, 0)
        item = Item(Tier.PROMISED, added, worth, turns=[at], forms={key_of(turn): form}, cap=cap, needs=needs)
        self._paid[at] = size
        self._first.setdefault(at, item)
        return item

    def _with_opening_of(self, at: int, plan: Item) -> Item:
        if len(self._turns[at].entries) > 1:
            return plan
        form, size = form_within(self._view, at, _SHORT)
        forms = {**plan.forms, key_of(self._turns[at]): form}
        return replace(plan, tokens=plan.tokens + size, turns=[*plan.turns, at], forms=forms)

    def _with_question(self, answer: Item, answered_at: int) -> Item:
        """An answer stays only with its question. Of a reply that says more, that is from the first question on."""
        at = self._questions.get(answered_at)
        if at is None or self._view.shows(at) or at in self._first:
            return answer
        text = self._view.conceal(self._text(at))
        starts = [0, *(match.end() for match in _SENTENCE_START.finditer(text)), len(text)]
        asking = [(start, end) for start, end in pairwise(starts) if asks_a_question(text[start:end])]
        if not asking:
            return answer
        end = len(text) if len(text) - asking[-1][0] <= _LONGEST_QUESTION else asking[-1][1]
        start = next((start for start, _ in asking if end - start <= _LONGEST_QUESTION), end - _LONGEST_QUESTION)
        form = Form(spans=((start, end),))
        self._paid[at] = self._scene.size([in_form(self._view.speech(at), form, self._view.conceal)])
        forms = {**answer.forms, key_of(self._turns[at]): form}
        both = replace(answer, tokens=answer.tokens + self._paid[at], turns=[*answer.turns, at], forms=forms)
        self._first.update(dict.fromkeys(both.turns, both))
        return both

    def _earlier_messages(self) -> Iterator[tuple[int, bool]]:
        """Those before the cut that need not stay, newest first. One person's repeats stand once.

        Each comes with whether it is routine: one of many that differ only in a number, as a timer's or a framework's.
        """
        said = {at: (self._view.speech(at).message.name, self._text(at)) for at in self._said if at < self._view.cut}
        forms = {at: (name, re.sub(r"\d+", "", text)) for at, (name, text) in said.items()}
        alike = Counter(forms.values())
        untimed = without_timers([text for _, text in said.values()])
        seen = set()
        following = None
        for at, (name, text) in reversed(said.items()):
            is_aside = alike[forms[at]] > _MOST_ALIKE and self._interrupts_work(at)
            gist = forms[at] if is_aside else (name, untimed[text])
            is_routine = is_aside or untimed[text] != text
            # "Yes" answers another question each time, and leaving one out would shift the answers after it.
            is_repeat = gist in seen and (
                is_routine or len(text) > _LONGEST_SHORT_ANSWER or (gist == following and at not in self._questions)
            )
            if not (is_repeat or self._view.shows(at)):
                yield at, is_aside or not has_users_words(self._turns[at])
            seen.add(gist)
            following = gist

    @cached_property
    def _said(self) -> list[int]:
        """The turns with the user's words, or with a bare attachment."""
        return [
            at
            for at, turn in enumerate(self._turns)
            if has_users_words(turn) or (is_from_user(turn) and any(media_in(turn.entries[0].message.content)))
        ]

    @cached_property
    def _answers(self) -> dict[int, int]:
        """For each reply after which the user spoke, where they did so. The newest is first."""
        spoken = [at for at, turn in enumerate(self._turns) if turn.is_spoken]
        return {
            at: following
            for at, following in reversed(list(pairwise(spoken)))
            if is_final_reply(self._turns[at])
            and not is_bridge(self._turns[at].entries[0])
            and is_from_user(self._turns[following])
        }

    @cached_property
    def _brief(self) -> set[int]:
        """The folded turns of the latest exchanges, as far back as the replies are short and there is room."""
        spare = self._scene.budget - self._view.tokens - least_block(self._view.tokens, self._scene.budget)
        room = min(part(self._scene.budget, _BRIEF_SHARE), _MOST_FOR_BRIEF, spare)
        brief = set()
        for reply, earlier_reply in pairwise([*self._answers, -1]):
            asked = self._said[bisect(self._said, earlier_reply) : bisect(self._said, reply)]
            folded = [at for at in (*asked, reply) if not self._view.shows(at)]
            sizes = {at: self._scene.size(self._turns[at].entries) for at in folded}
            room -= sum(sizes.values())
            if room < 0 or sizes.get(reply, 0) > _SHORT:
                break
            brief.update(folded)
        return brief

    @cached_property
    def _questions(self) -> dict[int, int]:
        """For each short message that answers a question, where that was asked."""
        asked = {answer: at for at, answer in self._answers.items() if asks_a_question(self._text(at))}
        return {answer: at for answer, at in asked.items() if len(self._text(answer)) <= _LONGEST_ANSWER}

    def _may_stay(self, at: int) -> bool:
        return self._view.shows(at) or at in self._first

    def _asked_before(self, reply: int) -> int:
        return max((at for at in self._said if at < reply), default=reply)

    def _is_approved_plan(self, at: int, answer: int) -> bool:
        text = self._text(at)
        is_a_plan = _STEP_OF_A_PLAN.search(text) or (asks_a_question(text) and text.strip().count("\n") > 1)
        return (
            bool(is_a_plan) and len(self._text(answer)) <= _LONGEST_ANSWER and not asks_a_question(self._text(answer))
        )

    def _interrupts_work(self, at: int) -> bool:
        before = next((self._turns[at] for at in range(at, -1, -1) if self._turns[at].role == "assistant"), None)
        return before is not None and not is_final_reply(before)

    def _text(self, at: int) -> str:
        return text_of(self._view.speech(at).message.content)
