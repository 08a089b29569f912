"""Searching as a caller: who may see what, the filters, and what a hit says of its session."""

from dataclasses import dataclass
from typing import Any

import msgspec
from django.db.models import BooleanField, ExpressionWrapper, Q

from memory_search.archive import access
from memory_search.archive.transcripts import transcript_url
from memory_search.client.protocol import check_length
from memory_search.dates import parse_time
from memory_search.events import LAST_SEQ
from memory_search.fts.records import Filters, SearchHit
from memory_search.fts.tokenizer import tokenize
from memory_search.indexing import files, sync
from memory_search.models import Archive, Session
from memory_search.recent import Recent
from samovar.core import scopes
from samovar.core.identity import Caller
from samovar.core.web.address import public_url

RANKED_LIMIT = 30
_FEW_CHANGES = 5
_FEW_EVENTS = 500
_IN_PASSING_SECONDS = 0.2

_ALLOWED = Recent[tuple[str, str], frozenset[str]](32)


@dataclass(frozen=True)
class Question:
    query: str
    mode: str = "literal"
    limit: int | None = None
    tool: str = ""
    project: str = ""
    role: str = ""
    session: str = ""
    since: str = ""
    until: str = ""
    surface: str = "all"


def search(question: Question, *, by: Caller) -> dict[str, Any]:
    by.require(scopes.MEMORY_READ)
    check_length(question.query)
    since, until = parse_time(question.since), parse_time(question.until, end=True)
    rule = access.build_rule(by) & _build_filter(question, by)
    result: dict[str, Any] = {"ok": True, "hits": [], "truncated": False, "catchingUp": False, "coverageSince": None}
    if archive := Archive.objects.filter(tenant_id=by.tenant_id).first():
        index_small_change(archive)
        allowed = allowed_keys(archive, rule)
        filters = Filters(allowed, question.role or None, question.surface, since, until)
        limit = question.limit or (RANKED_LIMIT if question.mode == "ranked" else None)
        with files.open_index(by.tenant_id) as index:
            result["catchingUp"] = not sync.is_current(index, archive)
            matches = index.search(question.query, limit=limit, mode=question.mode, filters=filters)
            result["coverageSince"] = index.coverage_since(allowed)
        result |= {"hits": _describe(matches.hits, rule), "truncated": matches.truncated}
    return result | {"hint": "" if result["hits"] else _hint(question, archive)}


def allowed_keys(archive: Archive, rule: Q) -> frozenset[str]:
    """The database decides, on every search: the archive's stamp changes with anything that could change this."""
    return _ALLOWED.get(
        (archive.access, repr(rule)), lambda: frozenset(Session.objects.filter(rule).values_list("key", flat=True))
    )


def index_small_change(archive: Archive) -> None:
    """Take in a small change, so that a search sees what was just written. A large one is left to a worker."""
    with files.open_index(archive.tenant_id) as index:
        changes, degraded = sync.changes_behind(index, archive), index.degraded
    if not changes:
        return
    alone = degraded or not sync.is_followed()
    if alone or changes <= _FEW_CHANGES:
        sync.catch_up(archive.tenant_id, _IN_PASSING_SECONDS, most_events=LAST_SEQ if alone else _FEW_EVENTS)
        archive.refresh_from_db()


def _build_filter(question: Question, by: Caller) -> Q:
    rule = access.build_filter(question.tool, question.project)
    if question.session:
        rule &= Q(pk=access.find_session(question.session, access.visible_to(by)).pk)
    elif by.binding:
        # The task's own thread holds the very question, and would always come first.
        task = by.binding.task_id
        rule &= ~Q(labels__has_key="taskId") | ~(Q(labels__taskId=task) | Q(labels__taskId=str(task)))
    return rule


def _describe(hits: list[SearchHit], rule: Q) -> list[dict[str, Any]]:
    if not hits:
        return []
    # As a condition, the rule would lead SQLite to scan the tenant's sessions instead of looking these up.
    sessions = Session.objects.filter(key__in={hit.session_id for hit in hits})
    rows = sessions.annotate(seen=ExpressionWrapper(rule, BooleanField())).values_list(
        "seen", "key", "pk", "native_id", "title", "tool", "project__name", "cwd", "url", "labels__pullRequestUrl"
    )
    before, _, after = f"{public_url()}{transcript_url(0)}".rpartition("/0/")
    about = {
        key: {
            "sessionId": native_id,
            "sessionTitle": title or native_id[:8],
            "tool": tool,
            "project": project or "",
            "cwd": cwd,
            "url": url,
            "pullRequestUrl": pull_request or "",
            "transcriptUrl": f"{before}/{pk}/{after}",
        }
        for seen, key, pk, native_id, title, tool, project, cwd, url, pull_request in rows
        if seen
    }
    described = [hit | about[hit["sessionId"]] for hit in msgspec.to_builtins(hits) if hit["sessionId"] in about]
    for hit in described:
        hit["transcriptUrl"] += f"?seq={hit['seq']}#e{hit['seq']}"
    return described


def _hint(question: Question, archive: Archive | None) -> str:
    if archive is None:
        return "No sessions are archived yet. Add some with `samovar sessions add`."
    if not tokenize(question.query):
        return "A query needs a letter or a digit."
    if question.mode == "literal":
        return "No message has all of these words. Ranked mode (--mode ranked) needs only some of them."
    return ""
