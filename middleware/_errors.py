"""Our exceptions, and our one warning."""


class SettingsError(ValueError):
    """This is raised for a setting, prompt or graph that cannot work. The message names the cause."""


class SetupWarning(UserWarning):
    """Warns that a graph will run, but not as well as it should. The message says what to change."""


class CompactionError(RuntimeError):
    """This is raised when a compaction fails. It reaches the application only with `on_error="raise"`."""


class UnusableSummary(CompactionError):
    """The compressor answered, but not with a summary. The message never quotes the answer."""


def cause_of(error: BaseException) -> str:
    """A name for the error that is safe to log: other people's messages may quote the conversation."""
    if isinstance(error, CompactionError):
        return str(error)
    return type(error).__name__
