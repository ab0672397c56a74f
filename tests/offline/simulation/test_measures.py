import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from pairctx.offline._simulation.measures import Measures, Recall
from support import call, tool_turn

TASK = HumanMessage("Mend it.")
LINE = 'raise ValueError("no such parcel")'


def measured(history, reply, sent=(TASK,), *, over_budget=True):
    measures = Measures(lambda message: 100)
    measures.add_history(history)
    measures.add_request(sent, reply, over_budget=over_budget)
    return measures


@pytest.mark.parametrize(
    ("earlier", "used", "needed"),
    [
        ("see src/app.py.", "cat ./src/app.py", 1),
        ("parcel_id parcelId abc123", "parcel_id, parcelId, abc123", 3),
        ("parcel_id", "parcel_id parcel_id", 1),
        ("Parcels well-known PARCELS", "Parcels well-known PARCELS", 0),
        ("--ab_12--", "--ab_12--", 0),
        ("1" * 200, "1" * 200, 1),
        ("1" * 201, "1" * 201, 0),
        ("old_parcel_id", "parcel_id", 0),
        ("nothing", "parcel_id", 0),
    ],
    ids=["ends", "kinds", "repeated", "words", "short", "longest", "too long", "part of a run", "new"],
)
def test_a_detail_is_a_whole_run_that_is_unlike_a_word(earlier, used, needed):
    assert measured([TASK, *tool_turn(earlier)], call(command=used)).details == Recall(needed, 0)


def test_a_detail_is_in_view_wherever_the_text_contains_it():
    history = [TASK, *tool_turn("parcel_id depot_id")]
    sent = [TASK, AIMessage("old_parcel_ids")]
    assert measured(history, call(fields=[{"names": "parcel_id depot_id"}]), sent).details == Recall(2, 1)


def test_arguments_are_read_unescaped():
    history = [TASK, *tool_turn(LINE), *tool_turn("done", code=f"if lost:\nparcel_id\n{LINE}")]
    measures = measured(history, call(code=f"parcel_id\n{LINE}"), [TASK, *history[3:]])
    assert measures.lines == Recall(1, 1)
    assert measures.details == Recall(2, 2)  # parcel_id and ValueError


def test_a_quoted_line_is_long_and_comes_from_a_result():
    own_line = "this line is the agent's own work"
    history = [TASK, *tool_turn(f"12: {LINE}\n{'x' * 24}\n{'y' * 25}", code=own_line)]
    reply = call(old=f"    {LINE}\n{'x' * 24}\n{'y' * 25}\n{own_line}", new=LINE)
    assert measured(history, reply, [TASK, AIMessage(LINE)]).lines == Recall(2, 1)


def test_a_result_in_a_user_message_is_a_result():
    result = HumanMessage([{"type": "tool_result", "tool_use_id": "a", "content": LINE}])
    assert measured([TASK, call(id="a"), result], call(old=LINE)).lines == Recall(1, 0)


def test_what_the_system_prompt_or_the_task_holds_is_left_out():
    opening = [SystemMessage("Use run_tests."), HumanMessage(f"Mend {LINE}"), HumanMessage("And parcel_id.")]
    measures = measured([*opening, *tool_turn(LINE)], call(code=f"run_tests parcel_id\n{LINE}"))
    assert measures.details == Recall(1, 0)
    assert measures.lines == Recall(0, 0)


def test_nothing_is_needed_under_the_budget():
    measures = measured([TASK, *tool_turn(f"ORD-551 {LINE}")], call(order="ORD-551", old=LINE), over_budget=False)
    assert measures.ids == measures.details == measures.lines == Recall(0, 0)


def test_an_id_may_have_been_a_number():
    history = [TASK, *tool_turn("done", order=55121)]
    assert measured(history, call(order="55121"), history).ids == Recall(1, 1)


def test_a_value_is_looked_for_anew_in_each_request():
    history = [TASK, *tool_turn("parcel_id " + "and " * 5_000)]
    reminder = [AIMessage("and " * 5_000), HumanMessage("parcel_id"), AIMessage("and " * 5_000), AIMessage("so")]
    reply = call(field="parcel_id")
    measures = measured(history, reply, history)
    in_view = [measures.details.in_view]
    for sent in ([TASK], [TASK, *reminder], [TASK]):
        measures.add_request(sent, reply, over_budget=True)
        in_view.append(measures.details.in_view)
    assert in_view == [1, 1, 2, 2]


def test_only_the_leading_messages_that_are_unchanged_are_cheap():
    first = tool_turn("one")
    second = tool_turn("two")
    measures = measured([TASK], first[0])
    measures.add_history(first)
    measures.add_request([TASK, *first], second[0], over_budget=False)
    assert measures.cost == measures.cost_uncompacted == pytest.approx(125 + 10 + 250)

    measures.add_history(second)
    measures.add_request([HumanMessage("A summary."), *first, *second], AIMessage("Done."), over_budget=True)
    assert measures.cost == pytest.approx(385 + 625)
    assert measures.cost_uncompacted == pytest.approx(385 + 30 + 250)


@pytest.mark.parametrize(("page", "cost"), [(1, 20), (2, 135)])
def test_a_cache_compares_what_is_sent(page, cost):
    measures = measured([TASK], call(), [TASK, call(id="a", page=1)])
    measures.add_request([TASK.model_copy(update={"id": "new"}), call(id="a", page=page)], call(), over_budget=False)
    assert measures.cost == pytest.approx(250 + cost)


def test_a_summary_costs_its_request_and_five_times_its_reply():
    measures = Measures(lambda message: 100)
    measures.add_summary(input_tokens=1_000, output_tokens=30)
    assert (measures.cost, measures.cost_uncompacted) == (1_150, 0)


def test_each_message_is_counted_once():
    counted = []
    measures = Measures(lambda message: counted.append(message) or 1)
    sent = [HumanMessage("A summary.")]
    for _ in range(5):
        turn = tool_turn("done")
        sent += turn
        measures.add_history(turn)
        measures.add_request(sent, call(), over_budget=True)
    assert len(counted) == len(sent)
