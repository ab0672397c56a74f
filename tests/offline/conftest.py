import shutil
from functools import partial
from types import SimpleNamespace

import pytest

from pairctx.offline import BoundaryLog, adapt, replay
from support.suites import POLICY, Painting, painter, record


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("recorded") / "production.db"
    with BoundaryLog(path) as log:
        record(log, Painting(agent=partial(painter, rereads=True), train=6))
    return path.parent


@pytest.fixture
def production(recorded, tmp_path):
    """The test's own copy of a log of six threads, whose agent reads the brief again when it has lost it."""
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)
    return tmp_path / "production.db"


@pytest.fixture(scope="session")
def replayed(tmp_path_factory):
    """The log of one task, with the continuations that `adapt` needs, for tests of what comes after those."""
    path = tmp_path_factory.mktemp("replayed") / "log.db"
    with BoundaryLog(path) as log:
        replay(log, suite=record(log, Painting(train=1)), schedule="lean")
    return path


@pytest.fixture(scope="session")
def adapted(tmp_path_factory):
    """One whole, undisturbed adaptation, to read and not to change. Two test tasks are too few to prove its winner."""
    folder, suite = tmp_path_factory.mktemp("adapted"), Painting()
    result = adapt(POLICY, folder, suite=suite, runs=1, accept="winner")
    return SimpleNamespace(result=result, folder=folder, calls=len(suite.model.requests))
