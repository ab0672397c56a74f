"""A script that OfficeBench's own Python runs in the sandbox. It answers one request, and cannot import pairctx."""

import importlib
import json
import sys
from contextlib import redirect_stdout
from typing import Any


def describe() -> dict[str, Any]:
    """Return upstream's own words on each application and each of its actions."""
    importlib.import_module("utils.evaluate")  # so that a package that the grader lacks is missed now, not after a run
    apps = importlib.import_module("apps")
    described = {}
    for name, app in apps.AVAILABLE_APPS.items():
        actions = {action: module.DEMO for action, module in apps.AVAILABLE_ACTIONS[name].items()}
        described[name] = {"intro": app.INTRO, "actions": actions}
    return described


def construct(action: dict[str, Any]) -> dict[str, str]:
    """Return the action's shell command, or what is wrong with its arguments."""
    module = importlib.import_module("apps").AVAILABLE_ACTIONS[action["app"]][action["action"]]
    try:
        return {"command": module.construct_action("/", args=action)}
    except KeyError as error:
        return {"problem": f"it needs the argument {error}"}
    except (AttributeError, TypeError) as error:
        return {"problem": f"an argument has the wrong type ({error})"}


def grade(testbed: str, checks: list[dict[str, Any]]) -> bool:
    graders = importlib.import_module("utils.evaluate")
    try:
        return all(getattr(graders, check["function"])(testbed, check["args"]) for check in checks)
    except Exception:  # upstream counts this as a failure: many graders raise on a file that was never made
        return False


if __name__ == "__main__":
    request = json.load(sys.stdin)
    function: Any = {"describe": describe, "construct": construct, "grade": grade}[sys.argv[1]]
    with redirect_stdout(sys.stderr):
        answer = function(**request)
    print(f"\n{json.dumps(answer)}")  # on a line of its own, since libraries in C print too
