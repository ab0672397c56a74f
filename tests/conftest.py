import os
import socket

import pytest
import structlog
from structlog.testing import capture_logs

from support import SHARED
from support.postgres import Postgres
from support.server import Provider

os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
if (SHARED / "tiktoken").is_dir():
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(SHARED / "tiktoken"))
# A download of the vocabulary meets a closed port, and the estimate is used.
_closed = socket.socket()
_closed.bind(("127.0.0.1", 0))
os.environ["no_proxy"] = "huggingface.co,.hf.co,127.0.0.1"  # LLMLingua-2's model, where that extra is installed
os.environ["https_proxy"] = os.environ["HTTPS_PROXY"] = f"http://127.0.0.1:{_closed.getsockname()[1]}"


@pytest.fixture
def logs():
    with capture_logs() as captured:
        yield captured
    structlog.reset_defaults()


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def airline():
    path = SHARED / "data" / "airline" / "conversations.jsonl"
    if not path.exists():
        pytest.skip("the airline conversations are not beside this checkout")
    return path


@pytest.fixture(scope="session")
def postgres():
    if not Postgres.programs:
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where a new log can be made, on each kind of database."""
    return str(tmp_path / "log.db") if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
