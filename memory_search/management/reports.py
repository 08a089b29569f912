"""The index's state and a push's outcome, in words."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from memory_search.client.remote import IndexStatus
from memory_search.dates import format_time
from samovar.core.text import printable

if TYPE_CHECKING:
    from memory_search.client.push import Outcome, Share

_NAMED_IN_BRIEF = 5
_AUDIENCES = {
    "tenant": "the tenant's people",
    "readers": "their repository's readers",
    "repository": "their repository's agents",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def describe_status(status: IndexStatus, *, brief: bool = False) -> Iterator[str]:
    if status.phase in ("error", "unknown"):
        yield status.message or "The state of the index is not known."
        return
    facts = status.details
    verdict = "Complete" if facts["complete"] else "Still indexing" if status.phase == "indexing" else "Incomplete"
    events, sessions = counted(facts["indexedDocs"], "event"), counted(facts["indexedSessions"], "session")
    yield f"{verdict}: {events} of {sessions} can be searched."
    if status.phase == "degraded":
        yield "The index file cannot be used, so the index is kept in memory. `samovar doctor` says more."
    if facts["pendingFiles"]:
        yield f"Waiting to be read: {counted(facts['pendingFiles'], 'log')}, {_mib(facts['pendingBytes'])}."
    if facts["catchingUp"]:
        yield f"This host's index is catching up: {counted(facts['sessionsBehind'], 'session')} to go."
    if facts["prunedDocs"]:
        yield (
            f"{counted(facts['prunedDocs'], 'event')} before {format_time(facts['coverageSince'])} left the index for its "
            "budget. To get them back, raise SAMOVAR_MEMORY_INDEX_BYTES and run `samovar sessions reindex`."
        )
    if facts["truncatedDocs"]:
        yield f"Indexed by head and tail only: {counted(facts['truncatedDocs'], 'long event')}."
    faults = {"corruptRecords": "corrupt record", "unreadableFiles": "unreadable file", "tornFiles": "unfinished log"}
    if found := [counted(facts[key], noun) for key, noun in faults.items() if facts[key]]:
        yield f"Found {', '.join(found)}."
    for problem in facts["problems"][: _NAMED_IN_BRIEF if brief else None]:
        yield printable(f"  {problem['path'] or problem['sessionId']}: {problem['message']}")
    if brief:
        if len(facts["problems"]) > _NAMED_IN_BRIEF:
            yield "  `samovar sessions status` names more."
        return
    limit = facts["storageLimitBytes"]
    yield f"Index: {_mib(facts['storageBytes'])}{f' of {_mib(limit)}' if limit else ''}  {status.db_path or ''}".strip()
    for source in facts["sources"]:
        note = "" if source["followed"] else ", followed once `samovar serve` runs"
        about = f"{counted(source['sessions'], 'session')}{note}"
        yield printable(f"Source: {source['path']} ({about}). {describe_sharing(source['sharedWith'])}")


def describe_sharing(audiences: Sequence[str]) -> str:
    """Of a log folder."""
    if not audiences:
        return "Not shared. Add it with --share tenant to let members search it."
    return f"Shared with {' and '.join(_AUDIENCES[audience] for audience in audiences)}."


def describe_push(outcome: "Outcome", dry_run: bool, rules: Sequence["Share"] | None) -> Iterator[str]:
    sent = f"{counted(outcome.events.total(), 'event')} of {counted(len(outcome.events), 'session')}"
    yield f"{'Would send' if dry_run else 'Sent'} {sent}." if outcome.events else "There is nothing new to send."
    if outcome.elsewhere:
        yield f"Left out {counted(outcome.elsewhere, 'session')} of no repository on the server. --all sends those too."
    if outcome.removed:
        yield f"Left out {counted(outcome.removed, 'session')} removed on the server. Pushing its file brings one back."
    for path, problem in outcome.problems.items():
        yield printable(f"{path}: {problem}")
    if outcome.withdrawn:
        yield f"Withdrew the sharing of {counted(outcome.withdrawn, 'session')}."
    if rules is None or dry_run:
        return
    if shared := sorted({_AUDIENCES[audience] for rule in rules for audience in rule or ()}):
        yield f"Standing rule: shared with {' and '.join(shared)}."
    elif outcome.still_shared:
        yield (
            f"Still shared, one by one or by another folder's rule: {counted(outcome.still_shared, 'session')}. "
            "`samovar sessions list` shows with whom."
        )
    else:
        yield "Yours alone until you --share."


def _mib(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"
