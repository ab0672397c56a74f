"""What the agent answered stays in view, in its own turn and beside what it was asked."""

from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from pairctx.middleware import Shares
from support import TASK, assert_valid, size, text, words
from support.threads import BUDGET, SUMMARISERS, play, users_own, work

ANSWERS = {"Who keeps the mill?": "the widow", "Is the weir open?": "Yes.", "Is the lock open?": "It is."}
PLAN = "My plan:\n1. Back up the ledger.\n2. Rename the columns.\n3. Leave the audit table alone."


def exchange(request, reply):
    return [HumanMessage(request), *work(2), AIMessage(reply)]


def last_view(*turns, summariser=None, **options):
    chat = [*exchange(TASK, words(80)), *turns, *exchange("And then?", words(80)), HumanMessage("Go on."), *work(20)]
    view = play(chat, summariser, **options)[-1]
    assert_valid(view)
    return view


def exchanges_in(view):
    return [
        (first.text, second.text.removeprefix("(Some turns are omitted here.)\n\n")) for first, second in pairwise(view)
    ]


@pytest.mark.crossed
@pytest.mark.parametrize("summariser", SUMMARISERS)
@pytest.mark.parametrize("transcript", ["keep", "replace"])
def test_answers_in_plain_words_outlast_many_boundaries(summariser, transcript):
    turns = [message for request, reply in ANSWERS.items() for message in exchange(request, reply)]
    view = last_view(*turns, summariser=SUMMARISERS[summariser](), transcript=transcript)
    assert set(ANSWERS.items()) <= set(exchanges_in(view))


@pytest.mark.parametrize("correction", ["It has almonds. Shall I order the tart?", f"It has almonds, {words(600)}"])
def test_a_reply_is_not_shown_without_its_correction(correction):
    shown = text(last_view(*exchange("Any nuts in it?", "No nuts."), *exchange("Check again.", correction)))
    assert ("No nuts." in shown) == ("almonds" in shown) == (len(correction) < 100)


def test_a_reply_that_the_agent_went_on_from_is_left_out():
    shown = text(last_view(*exchange("Who keeps the mill?", "the baker"), *work(1), AIMessage("Sorry, the widow.")))
    assert "the widow" in shown and "the baker" not in shown


@pytest.mark.parametrize("transcript", ["keep", "replace"])
def test_a_short_answer_stays_with_its_question_though_the_reply_was_long(transcript):
    turns = [*exchange("Tidy up.", f"{words(600)}. Shall I close the account?"), HumanMessage("No.")]
    turns += [AIMessage(f"{words(600)}. Shall I delete the statements?"), *exchange("Yes, go ahead.", words(600))]
    pairs = exchanges_in(last_view(*turns, transcript=transcript))
    answers = [(asked.rpartition("\n")[2], answer[:3]) for asked, answer in pairs if "Shall I" in asked]
    assert answers == [("Shall I close the account?", "No."), ("Shall I delete the statements?", "Yes")]


@pytest.mark.parametrize("ending", ["", "\nShall I go ahead?"])
def test_an_approved_plan_outlasts_long_replies(ending):
    turns = [*exchange("Show me a plan.", PLAN + ending), *exchange("Yes.", words(600))]
    assert PLAN in text(last_view(*turns, *exchange("Continue.", words(601))))


def test_a_plan_stays_with_the_opening_of_the_reply_that_followed_it():
    turns = [*exchange("Show me a plan.", PLAN), *exchange("Yes.", f"I will rename nothing. {words(600)}")]
    shown = text(last_view(*turns))
    assert PLAN in shown and "I will rename nothing." in shown


def test_the_same_words_from_others_are_no_repeats():
    votes = [HumanMessage("+1", name=name) for name in ("pia", "quinn", "rolf")]
    said = users_own(last_view(*votes, AIMessage(words(600))))
    assert all(f"{name}: +1" in said for name in ("pia", "quinn", "rolf"))


@pytest.mark.slow
@pytest.mark.parametrize("check", ["Beat {}", "Timed check at {}. Look at the inbox, and say IDLE if all is quiet."])
def test_a_timers_messages_stand_once_and_push_out_no_rule(check):
    turns = exchange("Never message my landlord.", "Understood.")
    for minute in range(50):
        turns += [HumanMessage(check.format(f"2031-03-01 09:{minute:02}")), *work(1, 100), AIMessage("IDLE")]
    view = last_view(*turns)
    assert "landlord" in users_own(view) and text(view).count(check[:5]) == 1


def test_a_folded_attachment_leaves_a_trace():
    photo = HumanMessage([{"type": "image", "url": "https://example.com/wires.png"}])
    assert "[image" in users_own(last_view(photo, AIMessage(words(600)), token_counter=None))


def test_the_newest_answers_stay_and_the_budget_is_kept():
    turns = []
    for number in range(60):
        turns += [HumanMessage(f"What is pond {number} at?"), *work(1, tokens=150), AIMessage(f"at {number} feet")]
    views = play([*exchange(TASK, "Ready."), *turns, HumanMessage("Go on."), *work(9)])
    assert "at 58 feet" in text(views[-1]) and "at 1 feet" not in text(views[-1])
    assert max(map(size, views)) <= BUDGET


@pytest.mark.parametrize("transcript", ["keep", "replace"])
@pytest.mark.parametrize(
    "answers", [["the widow", "at dusk", "oak", "by cart", "twice"], ["Yes.", "No."] * 2 + ["No."]]
)
def test_brief_answers_stay_where_a_small_budget_has_no_room_to_spare(answers, transcript):
    things = ["mill", "weir", "lock", "ford", "pond"]
    asked = [f"Leave the rest for now, and tell me only about the {thing}." for thing in things]
    chat = [HumanMessage(words(200)), AIMessage(answers[0])]
    for question, answer in zip(asked, answers, strict=True):
        chat += [HumanMessage(question), *work(1, tokens=300), AIMessage(answer)]
    chat += [HumanMessage("Go on."), *work(3, tokens=300)]
    views = play(chat, budget=1_024, transcript=transcript)
    assert {(words(200), answers[0]), *zip(asked, answers, strict=True)} <= set(exchanges_in(views[-1]))
    assert max(map(size, views)) <= 1_024


@pytest.mark.parametrize("transcript", ["keep", "replace"])
def test_brief_exchanges_skip_none_of_the_users_messages(transcript):
    chat = [HumanMessage(TASK), AIMessage("Ready."), HumanMessage("Ship it to York."), AIMessage("Will do.")]
    chat += [HumanMessage("No, to Leeds."), HumanMessage("Is it in stock?"), AIMessage("It is.")]
    for thing in "lid", "box", "tape":
        chat += [HumanMessage(f"And the {thing}? {words(30)}"), *work(1, tokens=300), AIMessage(f"One {thing}.")]
    said = users_own(
        play([*chat, HumanMessage("Go on."), *work(5, tokens=300)], budget=1_024, transcript=transcript)[-1]
    )
    assert "York" in said and "Leeds" in said


def test_brief_exchanges_give_way_before_the_budget_is_passed():
    chat = [HumanMessage(words(280)), AIMessage("Ready.")]
    for thing in "lid", "box", "tape", "label", "string", "wrap", "seal":
        chat += [HumanMessage(f"And the {thing}? {words(30)}"), *work(1, tokens=280), AIMessage(f"One {thing}.")]
    assert max(map(size, play([*chat, HumanMessage("Go on."), *work(8, tokens=280)], budget=1_024))) <= 1_024


def test_secrets_are_hidden_on_both_sides():
    view = last_view(*exchange("Is pin: ZX81-4471 still good?", "ZX81-4471 has expired."), never_keep=[r"pin: \S+"])
    assert "has expired" in text(view) and "ZX81" not in text(view)


@pytest.mark.parametrize("options", [{"shares": Shares(user_messages=0)}, {"literals": False}])
def test_they_are_turned_off_with_the_users_messages(options):
    turns = exchange("Who keeps the mill?", "the widow")
    assert "the widow" not in text(last_view(*turns, summariser=SUMMARISERS["no detail"](), **options))
