"""Searching as a caller: who may see what, the filters, and what a hit says of its session."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import BooleanField, ExpressionWrapper, Q

from memory_search.archive import access
from memory_search.archive.transcripts import transcript_url
from memory_search.client.protocol import check_length
from memory_search.dates import parse_time
from memory_search.events import LAST_SEQ
from memory_search.fts.records import Filters
from memory_search.fts.tokenizer import tokenize
from memory_search.indexing import files, sync
from memory_search.models import Archive, Session
from memory_search.results import SearchHit, SearchResult
from samovar.core import scopes
from samovar.core.identity import Caller
from samovar.core.web.address import public_url

RANKED_LIMIT = 30
_FEW_CHANGES = 5
_FEW_EVENTS = 500
_IN_PASSING_SECONDS = 0.2


class Question(NamedTuple):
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


def search(question: Question, *, by: Caller) -> SearchResult:
    by.require(scopes.MEMORY_READ)
    check_length(question.query)
    since, until = parse_time(question.since), parse_time(question.until, end=True)
    view = access.build_view(by)
    rule = view.rule & _build_filter(question, by)
    archive = Archive.objects.filter(tenant_id=by.tenant_id).first()
    if archive is None:
        return SearchResult(hint="No sessions are archived yet. Add some with `samovar sessions add`.")
    index_small_change(archive)
    allowed = find_allowed_keys(archive.access, rule)
    filters = Filters(allowed, question.role or None, question.surface, since, until)
    limit = question.limit or (RANKED_LIMIT if question.mode == "ranked" else None)
    with files.open_index(by.tenant_id) as index:
        catching_up = not sync.is_current(index, archive)
        result = index.search(question.query, limit=limit, mode=question.mode, filters=filters)
        result.catching_up, result.coverage_since = catching_up, index.coverage_since(allowed)
    result.hits = list(_describe(result.hits, rule))
    result.partial = view.is_partial
    result.hint = "" if result.hits else _hint(question)
    return result


@lru_cache(maxsize=32)
def find_allowed_keys(stamp: str, rule: Q) -> frozenset[str]:
    """The database decides, on every search: the archive's ``stamp`` changes with anything that could change this."""
    return frozenset(Session.objects.filter(rule).values_list("key", flat=True))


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


def _describe(hits: list[SearchHit], rule: Q) -> Iterator[SearchHit]:
    # As a condition, the rule would lead SQLite to scan the tenant's sessions instead of looking these up.
    sessions = Session.objects.filter(key__in={hit.session_id for hit in hits})
    rows = sessions.annotate(seen=ExpressionWrapper(rule, BooleanField())).values_list(
        "seen", "key", "pk", "native_id", "title", "tool", "project__name", "cwd", "url", "labels__pullRequestUrl"
    )
    before, _, after = f"{public_url()}{transcript_url(0)}".rpartition("/0/")
    about: dict[str, Any] = {key: row for seen, key, *row in rows if seen}
    for hit in hits:
        if row := about.get(hit.session_id):
            pk, hit.session_id, title, hit.tool, project, hit.cwd, hit.url, pull_request = row
            hit.session_title = title or hit.session_id[:8]
            hit.project, hit.pull_request_url = project or "", pull_request or ""
            hit.transcript_url = f"{before}/{pk}/{after}?seq={hit.seq}#e{hit.seq}"
            yield hit


def _hint(question: Question) -> str:
    if not tokenize(question.query):
        return "A query needs a letter or a digit."
    if question.mode == "literal":
        return "No message has all of these words. Ranked mode (--mode ranked) needs only some of them."
    return ""
