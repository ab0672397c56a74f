"""A small agent that ships a customer's orders: its data, its tools and its graph."""

import json
import random
from dataclasses import dataclass, field

from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

SYSTEM = SystemMessage(
    "You work at a parcel depot. Open the customer's account, then take their next order and ship it, "
    "until no order is left. Shipping needs the dispatch token from the account. "
    "If the account names a carrier, use it for a bulky order; all other parcels go by post."
)
GOODS = ["lamp", "kettle", "rug", "mirror", "stool", "blanket", "vase", "clock", "basket", "teapot"]
NOTES = [
    "wrapped in paper and checked for scratches by the morning shift",
    "taken from the upper shelf because the lower one was being counted",
    "comes with a printed leaflet, which has been put in the box",
    "the outer carton was dented, so it has been packed again",
]


@dataclass
class Depot:
    """One customer's corner of an invented depot. The same customer always has the same orders."""

    customer_id: str
    shipped: dict[str, str] = field(default_factory=dict)
    """The carrier of each order that has left."""

    def __post_init__(self):
        draw = random.Random(self.customer_id)
        self.token = f"dt_{draw.getrandbits(40):010x}"
        self.carrier = draw.choice(["courier", "freight", "bicycle", "barge", None])
        self.orders = {
            f"ORD-{number}": [{"item": good, "note": draw.choice(NOTES)} for good in draw.sample(GOODS, 6)]
            for number in draw.sample(range(10_000, 99_999), draw.randint(4, 6))
        }
        self.bulky = list(self.orders)[-1]  # so the carrier is needed long after it was last seen

    @property
    def task(self):
        return f"Please ship all open orders of customer {self.customer_id}."

    @property
    def is_done(self):
        return self.shipped == dict.fromkeys(self.orders, "post") | {self.bulky: self.carrier or "post"}

    def tools(self):
        @tool
        def open_account(customer_id: str) -> str:
            """Look up a customer's account."""
            if customer_id != self.customer_id:
                return "Error: no such customer."
            account = {"customer_id": customer_id, "dispatch_token": self.token}
            return json.dumps(account | {"carrier": self.carrier} if self.carrier else account)

        @tool
        def next_order(customer_id: str) -> str:
            """The customer's oldest order that has not been shipped."""
            waiting = [order for order in self.orders if order not in self.shipped]
            if customer_id != self.customer_id or not waiting:
                return "No order is left."
            order = {"order_id": waiting[0], "lines": self.orders[waiting[0]]}
            return json.dumps(order | {"bulky": True} if waiting[0] == self.bulky else order)

        @tool
        def ship(order_id: str, dispatch_token: str, carrier: str = "post") -> str:
            """Ship an order."""
            if dispatch_token != self.token:
                return "Error: that dispatch token is not valid."
            if order_id not in self.orders or order_id in self.shipped:
                return "Error: that order is not open."
            self.shipped[order_id] = carrier
            return json.dumps({"order_id": order_id, "shipment_id": f"SHP-{order_id[::-1][:5]}"})

        return [open_account, next_order, ship]


def build_graph(model, tools):
    """An ordinary LangGraph agent, which knows nothing of pairctx."""
    model = model.bind_tools(tools)

    def agent(state: MessagesState):
        return {"messages": [model.invoke([SYSTEM, *state["messages"]])]}

    builder = StateGraph(MessagesState)
    builder.add_node("agent", agent)
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "agent")
    builder.add_conditional_edges("agent", tools_condition)
    builder.add_edge("tools", "agent")
    return builder
