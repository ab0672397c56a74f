"""What is left in the view of a folded turn in which a provider keeps something that later requests need."""

from collections.abc import Sequence

from .._messages import Entry, Turn, container_of, has_native_compaction, lasting_blocks, settings_in


def last_native_compaction(turns: Sequence[Turn]) -> int | None:
    """Where the provider last compacted the thread itself. Its server reads nothing before that."""
    for at in reversed(_with_lasting_state(turns)):
        if any(has_native_compaction(entry.message) for entry in turns[at].entries):
            return at
    return None


def remnants_of(folded: Sequence[Turn]) -> dict[int, list[Entry]]:
    """By their turns: the provider's last compaction, and each change of configuration that still holds."""
    latest: dict[str | None, tuple[int, int]] = {}
    for at in _with_lasting_state(folded):
        for within, entry in enumerate(folded[at].entries):
            latest |= dict.fromkeys(settings_in(entry.message), (at, within))
            if has_native_compaction(entry.message):
                latest[None] = (at, within)
    remnants: dict[int, list[Entry]] = {}
    for at, within in sorted(set(latest.values())):
        entry = folded[at].entries[within]
        remnants.setdefault(at, []).append(entry.reduced_to(lasting_blocks(entry.message)))
    return remnants


def with_container(entries: list[Entry], folded: Sequence[Turn]) -> list[Entry]:
    """The next reply in view names the container of the last folded one that had any, so that its files are kept."""
    sources = [
        entry for at in _with_lasting_state(folded) for entry in folded[at].entries if container_of(entry.message)
    ]
    replies = [at for at, entry in enumerate(entries) if entry.role == "assistant"]
    if not sources or not replies:
        return entries
    source = sources[-1]
    later = [at for at in replies if (entries[at].position or 0) >= (source.position or 0)]
    at = later[0] if later else replies[-1]
    heir = entries[at]
    if (later and container_of(heir.message)) or isinstance(heir.raw, str | tuple | list):
        return entries
    metadata = {**heir.message.response_metadata, "container": container_of(source.message)}
    return [*entries[:at], heir.rewritten(response_metadata=metadata), *entries[at + 1 :]]


def _with_lasting_state(turns: Sequence[Turn]) -> list[int]:
    return [at for at, turn in enumerate(turns) if turn.has_lasting_state]
