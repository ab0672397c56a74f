"""Choose part of a log, by thread, tag, policy and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from pairctx.middleware._engine import tags_in

from .rows import Row

Tags = str | Sequence[str] | Mapping[str, object]


def tags_to_match(tags: Tags) -> list[str]:
    """Read the tags of a filter. One that is None cannot be skipped, since the filter would then take more threads."""
    texts = tags_in(tags)
    if isinstance(tags, Mapping | list | tuple | set | frozenset) and len(texts) < len(tags):
        raise ValueError(f"a tag to filter by has no value: {tags!r}")
    return texts


@dataclass(frozen=True)
class Selection:
    """Says which part of a log to take. Every filter that is given must hold."""

    threads: Sequence[str] = ()
    """This takes only the threads with these ids."""
    policy: str | None = None
    """This takes only what ran under the policy with this name or hash."""
    since: datetime | None = None
    """This takes only what was recorded from this time on. A time with no zone is local."""
    until: datetime | None = None
    """This takes only what was recorded before this time."""
    tags: Tags = ()
    """This takes only threads that have all of these tags. In a mapping, a value of `None` is an error."""

    def __post_init__(self) -> None:
        if isinstance(self.threads, str):
            object.__setattr__(self, "threads", [self.threads])
        object.__setattr__(self, "tags", tuple(tags_to_match(self.tags)))
        if not all(isinstance(time, datetime | None) for time in (self.since, self.until)):
            raise TypeError("since and until must be datetimes, such as datetime.now() - timedelta(days=7)")

    @property
    def _takes_whole_threads(self) -> bool:
        return self.policy is None and self.since is None and self.until is None

    def _takes(self, row: Row) -> bool:
        """Tell whether the row has the right time and policy. Threads are chosen before their rows are read."""
        if self.policy is not None and not self._names_policy_of(row):
            return False
        return self._covers(row.time)

    def _covers(self, time: datetime) -> bool:
        if self.since and time < self.since.astimezone():
            return False
        return not self.until or time < self.until.astimezone()

    def _names_policy_of(self, row: Row) -> bool:
        return self.policy in (getattr(row, "policy", None), getattr(row, "policy_hash", None))
