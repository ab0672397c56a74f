"""A script that AppWorld's own Python runs. It cannot import pairctx.

It loads AppWorld once, which is slow, and serves each world from a new fork, so nothing passes from one to the next. On
reading a line it starts a fork, and prints its port. On reading another it ends the fork, and prints an empty line. It
ends when its input does, however its parent died.
"""

import importlib
import os
import signal
import socket
import sys
from contextlib import redirect_stdout


def main() -> None:
    with redirect_stdout(sys.stderr):
        uvicorn = importlib.import_module("uvicorn")
        app = importlib.import_module("appworld.serve.environment").app  # its own launcher binds every interface
        importlib.import_module("appworld.apps").build_main_app()  # or each fork would import every application

    while sys.stdin.readline():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            fork = os.fork()
            if fork == 0:
                os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # only ports may be printed
                uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
                os._exit(0)
        try:
            print(port, flush=True)
            sys.stdin.readline()
        finally:
            os.kill(fork, signal.SIGKILL)
            os.waitpid(fork, 0)
        print(flush=True)
    os._exit(0)  # Python would take seconds to unload AppWorld, and the command waits for this


if __name__ == "__main__":
    main()
