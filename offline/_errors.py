"""What offline work raises for input that it cannot use."""


class FileFormatError(ValueError):
    """This is raised for a file that cannot be read. The message names the place and the cause."""


class TraceWarning(UserWarning):
    """Warns that part of what was read had to be skipped, or could only be recovered in part."""


class LogWarning(UserWarning):
    """Warns that a filter names something that the log does not have, or that an import left out erased threads."""


class LogError(OSError):
    """This is raised when the log's database cannot be reached or written."""


class SuiteError(ValueError):
    """This is raised for a suite that does not keep its contract."""


class Stopped(RuntimeError):
    """This is raised when a run ends early, at its spend limit or in an outage. Running it again resumes it."""
