"""What offline work raises for input that it cannot use."""


class FileFormatError(ValueError):
    """A file that cannot be read. The message names the place and the cause."""


class TraceWarning(UserWarning):
    """Part of what was read had to be skipped, or could only be recovered in part."""


class LogWarning(UserWarning):
    """A filter names something that the log does not have, or an import left out threads that were erased."""


class LogError(OSError):
    """The log's database cannot be reached or written."""


class SuiteError(ValueError):
    """A suite that does not keep its contract."""


class Stopped(RuntimeError):
    """A run ended early, at its spend limit or in an outage. Running it again resumes it."""
