import shutil
from functools import partial
from types import SimpleNamespace

import pytest

from pairctx.offline import BoundaryLog, adapt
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
def adapted(tmp_path_factory):
    """One whole, undisturbed adaptation, to read and not to change."""
    folder, suite = tmp_path_factory.mktemp("adapted"), Painting()
    result = adapt(POLICY, folder, suite=suite, runs=1)
    return SimpleNamespace(result=result, folder=folder, calls=len(suite.model.requests))
