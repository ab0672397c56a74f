from functools import partial

import pytest

from pairctx.offline import BoundaryLog
from support.suites import Painting, painter, record


@pytest.fixture
def production(tmp_path):
    suite = Painting(agent=partial(painter, rereads=True), train=6)
    with BoundaryLog(tmp_path / "production.db") as log:
        record(log, suite)
    return tmp_path / "production.db"
