"""Run a command under bubblewrap, with no network, and no files but the system's programs and those it is given."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._errors import SuiteError

SECONDS = 120

_SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt/libreoffice", "/var/lib/libreoffice", "/var/spool/libreoffice",
    "/etc/alternatives", "/etc/fonts", "/etc/group", "/etc/ld.so.cache", "/etc/libreoffice", "/etc/passwd",
)  # fmt: skip
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_SCRATCH = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
_NAMESPACES_ADVICE = "bubblewrap needs user namespaces, which a container or AppArmor may forbid."


@dataclass(frozen=True)
class Sandbox:
    """Each mapping is from a path inside the sandbox to the one outside it. `/tmp` is new for each command."""

    readable: Mapping[str, Path] = field(default_factory=dict)
    writable: Mapping[str, Path] = field(default_factory=dict)
    programs: str = "/usr/local/bin"
    """The folder that comes first on the PATH."""
    links: Mapping[str, Path] = field(default_factory=dict)
    """Symbolic links to make, each to a path that is readable."""

    def run(self, command: Sequence[str], input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Run the command in "/". After `SECONDS`, all that it started is ended, and TimeoutExpired is raised."""
        bubblewrap = shutil.which("bwrap")
        if not bubblewrap:
            raise SuiteError("the agent's commands run only in a sandbox: install bubblewrap, which needs Linux")

        options = [*_ISOLATION, *_SCRATCH]
        for link, target in self.links.items():  # first, so that a folder that has the link already can cover it
            options += ["--symlink", str(target), link]
        for path in _SYSTEM:
            options += ["--ro-bind-try", path, path]
        for inside, outside in self.readable.items():
            options += ["--ro-bind", str(outside), inside]
        for inside, outside in self.writable.items():
            options += ["--bind", str(outside), inside]
        options += ["--remount-ro", "/", "--chdir", "/"]

        return subprocess.run(
            [bubblewrap, *options, "--", *command],
            input=input,
            capture_output=True,
            timeout=SECONDS,
            env={"PATH": f"{self.programs}:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"},
            start_new_session=True,  # or Ctrl-C would fail the command, and that would be stored as its result
        )

    def require(self, programs: Mapping[str, str]) -> None:
        """Check that the sandbox starts, and has these programs. Each is given with the package that installs it."""
        for program, package in programs.items():
            result = self.run(["bash", "-c", 'command -v "$0" || true', program])
            if result.returncode != 0:
                raise SuiteError(f"the sandbox cannot start here: {_cause(result)}. {_NAMESPACES_ADVICE}")
            if not result.stdout:
                raise SuiteError(f"there is no {program} in /usr/bin: install the package {package}")

    def output_of(self, command: Sequence[str], input: bytes = b"") -> bytes:
        """Run a command of our own, which must succeed."""
        try:
            result = self.run(command, input)
        except subprocess.TimeoutExpired:
            raise SuiteError(f"{' '.join(command)} did not end within {SECONDS} seconds in the sandbox") from None
        if result.returncode != 0:
            raise SuiteError(f"{command[0]} failed in the sandbox: {_cause(result)}")
        return result.stdout


def _cause(failure: subprocess.CompletedProcess[bytes]) -> str:
    lines = failure.stderr.decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else f"exit status {failure.returncode}"
