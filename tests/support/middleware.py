"""A user's own middleware."""

import re

from langchain.agents.middleware import wrap_model_call


@wrap_model_call
def redactor(request, handler):
    clean = [m.model_copy(update={"content": re.sub(r"\S+@\S+", "[email]", m.text)}) for m in request.messages]
    return handler(request.override(messages=clean))
