"""What is searchable, what is not yet, and what never will be, with the reason for each."""

from typing import Any

import msgspec
from django.conf import settings
from django.db.models import Count, F, Q, Sum
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from memory_search.archive import access, collect
from memory_search.archive.store import Sharing
from memory_search.indexing import files, sync
from memory_search.models import Archive, LogFile, Session, Source
from memory_search.readers.logs import Cursor
from memory_search.search.query import allowed_keys, index_small_change
from samovar.core import scopes
from samovar.core.identity import Caller

NAMED_PROBLEMS = 100


def status(*, by: Caller) -> dict[str, Any]:
    """Counts are of the sessions that the caller sees. Files are named to admins, the index's path to the operator."""
    by.require(scopes.MEMORY_READ)
    sources = list(Source.objects.filter(tenant_id=by.tenant_id).annotate(session_count=Count("sessions")))
    followed = sync.live_hosts()
    if settings.HOST_ID not in followed:
        collect.scan()
    rule = access.build_rule(by)
    if archive := Archive.objects.filter(tenant_id=by.tenant_id).first():
        index_small_change(archive)
    with files.open_index(by.tenant_id) as index:
        state = index.status(allowed_keys(archive, rule) if archive else frozenset())
        catching_up = archive is not None and not sync.is_current(index, archive)

    sessions = Session.objects.filter(rule)
    totals = sessions.aggregate(count=Count("pk"), events=Sum("event_count", default=0), bad=Sum("corrupt", default=0))
    hosts = {*followed, settings.HOST_ID}  # nobody will ever read on in the files of a host that is gone
    logs = LogFile.objects.filter(tenant_id=by.tenant_id, host__in=hosts)
    unread = logs & collect.unread()
    waiting = unread.aggregate(files=Count("pk"), bytes=Sum(F("size") - F("offset"), default=0))
    faults = logs.aggregate(unreadable=Count("pk", filter=~Q(error="")), torn=Count("pk", filter=Q(torn=True)))
    stranded = [source for source in sources if source.host not in hosts]

    manages = by.has(scopes.ADMIN) and not by.binding
    problems = [
        _problem("corrupt", session.native_id, _damage(session), _file_of(session) if manages else "")
        for session in sessions.filter(corrupt__gt=0).defer("shadowed").order_by("-corrupt")[:NAMED_PROBLEMS]
    ]
    if manages:
        faulty = logs.filter(~Q(error="") | Q(torn=True)).order_by("torn", "path")[:NAMED_PROBLEMS]
        problems += [
            _problem("unreadable", "", file.error, file.path)
            if file.error
            else _problem("torn", "", _("its last record is unfinished, and waits for the rest"), file.path)
            for file in faulty
        ]
        unfollowed = _("no worker is running on %(host)s")
        problems += [_problem("unfollowed", "", unfollowed % {"host": each.host}, each.path) for each in stranded]

    building = state.building or catching_up or waiting["files"] > 0
    flawed = totals["bad"] or faults["unreadable"] or faults["torn"] or stranded or state.pruned_docs
    operates = by.has(scopes.OPERATOR)
    return {
        "ok": True,
        **msgspec.to_builtins(state),
        "building": building,
        "complete": not building and not flawed,
        "catchingUp": catching_up,
        "sessionsBehind": sync.lag(by.tenant_id) if catching_up else 0,
        "archivedSessions": totals["count"],
        "archivedEvents": totals["events"],
        "pendingFiles": waiting["files"],
        "pendingBytes": max(waiting["bytes"], 0),
        "corruptRecords": totals["bad"],
        "unreadableFiles": faults["unreadable"],
        "tornFiles": faults["torn"],
        "problems": problems,
        "sources": [_source(source, source.session_count, followed) for source in sources if manages],
        "host": settings.HOST_ID,
        "dbPath": str(files.find_path(by.tenant_id)) if operates else None,
        "defaultDbPath": str(files.default_path(by.tenant_id)) if operates else None,
    }


def _problem(kind: str, session: str, message: str, path: str) -> dict[str, str]:
    return {"kind": kind, "sessionId": session, "path": path, "message": message}


def _damage(session: Session) -> str:
    return ngettext(
        "%(count)s corrupt record was skipped (%(causes)s)",
        "%(count)s corrupt records were skipped (%(causes)s)",
        session.corrupt,
    ) % {"count": f"{session.corrupt:,}", "causes": "; ".join(session.problems)}


def _file_of(session: Session) -> str:
    cursor = None if session.pushed else Cursor.unpack(bytes(session.cursor))
    return cursor.path.decode(errors="replace") if cursor else ""


def _source(source: Source, sessions: int, followed: set[str]) -> dict[str, Any]:
    return {
        "id": source.pk,
        "path": source.path,
        "host": source.host,
        "sessions": sessions,
        "sharedWith": Sharing.on(source).audiences,
        "followed": source.host in followed,
    }
