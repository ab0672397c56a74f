"""A pool of AppWorld's servers on loopback. A server holds one world, so each episode under way has its own."""

import json
import os
import subprocess
import tempfile
import weakref
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from .._errors import SuiteError

ADVICE = (
    "In APPWORLD_ROOT, install appworld in a .venv of its own, and run `appworld install` and `appworld download data`."
)

_LAUNCHER = Path(__file__).with_name("_appworld_launcher.py")
_ANSWER_SECONDS = 600
_INHERITED = ("HOME", "PATH", "LANG", "APPWORLD_CACHE")
"""The agent's code runs in the server, which must not have the user's keys."""
_SETTINGS = {
    "PYTHON_DOTENV_DISABLED": "1",  # or AppWorld would load the keys in a .env file of any folder above it
    "PYTHONHASHSEED": "0",  # a set must print alike when a boundary is restored
}


class Server:
    """A process that has loaded AppWorld. It holds a world, and listens, only between `start` and `stop`."""

    def __init__(self, root: Path) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed with the process)
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._process = subprocess.Popen(
            [root / ".venv/bin/python", "-P", _LAUNCHER],  # -P, or our appworld.py would be imported for theirs
            cwd=root,
            env={**inherited, **_SETTINGS, "APPWORLD_ROOT": str(root)},
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,  # after Ctrl-C, the episodes under way still run to their end
        )
        weakref.finalize(self, _end, self._process, self._errors)
        self._port = 0

    def start(self) -> None:
        line = self._signal()
        if not line:
            raise SuiteError(f"AppWorld's server did not start: {self._last_error()}. {ADVICE}")
        self._port = int(line)

    def stop(self) -> None:
        self._signal()

    def call(self, path: str, **body: Any) -> Any:
        try:
            with closing(HTTPConnection("127.0.0.1", self._port, timeout=_ANSWER_SECONDS)) as connection:
                connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
                response = connection.getresponse()
                answer = response.read()
        except (OSError, HTTPException) as error:
            raise SuiteError(f"AppWorld's server did not answer {path}: {error}") from None
        if response.status != HTTPStatus.OK:
            raise SuiteError(f"AppWorld's server answered {path} with {response.status}: {self._last_error()}")
        return json.loads(answer)["output"]

    def _signal(self) -> bytes:
        """Send the launcher a line, and return the one that it answers with, or nothing if it has died."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")
        return self._process.stdout.readline()

    def _last_error(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]


def _end(process: subprocess.Popen[bytes], errors: Any) -> None:
    process.communicate()  # it ends when its input does
    errors.close()


class Pool:
    """Grows to as many servers as are in use at once. They end when the pool is dropped, or the process ends."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._idle: SimpleQueue[Server] = SimpleQueue()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, (self._root,)  # a Dask worker starts servers of its own

    def take(self) -> Server:
        try:
            server = self._idle.get_nowait()
        except Empty:
            server = Server(self._root)
        server.start()
        return server

    def give_back(self, server: Server) -> None:
        server.stop()  # a Dask worker keeps its pool after the command has ended
        self._idle.put(server)
