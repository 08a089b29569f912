"""Changing who sees a session, widening a repository's recall, and forgetting."""

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from memory_search.archive import access
from memory_search.archive.store import Sharing, change_archive, delete, forget, with_parts
from memory_search.archive.wake import wake_cleanup
from memory_search.models import LogFile, Session, Source, Widening
from memory_search.readers.logs import Cursor
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import Forbidden, SamovarError
from samovar.core.identity import Caller
from samovar.core.models import AgentLog, Project
from samovar.core.models.projects import thread_removed


def may_share(session: Session, by: Caller) -> bool:
    """A pushed session is its owner's to share. The others are the admins'."""
    if by.binding or by.tenant_id != session.tenant_id:
        return False
    if session.pushed:
        return session.keeper == access.identify_keeper(by) and by.has(scopes.MEMORY_WRITE)
    return by.has(scopes.ADMIN)


def may_remove(session: Session, by: Caller) -> bool:
    return may_share(session, by) or (by.has(scopes.ADMIN) and not by.binding and by.tenant_id == session.tenant_id)


def manageable_by(caller: Caller) -> QuerySet[Session]:
    """An admin may remove a session whose id they are given, though they cannot read it."""
    everything = caller.has(scopes.ADMIN) and not caller.binding
    return Session.objects.filter(Q(tenant_id=caller.tenant_id) if everything else access.build_view(caller).rule)


def share(session: Session, sharing: Sharing, *, by: Caller, repository: str = "") -> None:
    if not may_share(session, by):
        raise Forbidden("forbidden", _("Only its owner may share a pushed session, and only an admin any other."))
    if repository:
        session.project = access.find_project(repository, by.tenant_id)
    if (sharing.project or sharing.readers) and session.project_id is None:
        raise SamovarError("no_repository", _("The session belongs to no connected repository."), hint=_("Name one."))
    choice = {"project": session.project_id, "chosen": True, "hidden_from_admins": False, **sharing.fields}
    with change_archive(by.tenant_id, access=True):
        is_change, was = with_parts([session]).exclude(**choice).exists(), Sharing.on(session)
        with_parts([session]).update(**choice)
        _narrow_possible_parts(session, sharing)
        if is_change:
            old, new = {"audiences": was.audiences}, {"audiences": sharing.audiences}
            audit(
                "memory.shared",
                session,
                by=by,
                before=old,
                after=new,
                project=session.project_id,
                audiences=sharing.audiences,
            )
        session.refresh_from_db(fields=list(choice))


def remove_session(session: Session, *, by: Caller) -> None:
    """Delete it from the archive, which hides it everywhere at once. Each machine then erases it from its index."""
    if not may_remove(session, by):
        raise Forbidden("forbidden", _("Only its owner or an admin may remove a session."))
    with change_archive(by.tenant_id, access=True) as archive:
        audit("memory.removed", session, by=by)
        _narrow_possible_parts(session, Sharing())
        sessions = with_parts([session])
        for thread_id in sessions.filter(agent_log__isnull=False).values_list("agent_log__thread_id", flat=True):
            thread_removed.send(AgentLog, thread_id=thread_id, by=by)
        forget(sessions, archive)
        wake_cleanup()


def _narrow_possible_parts(session: Session, sharing: Sharing) -> None:
    """Format 1 did not tell subagents from forks, and such a log may be gone. A fork must not be deleted."""
    alike = Session.objects.filter(tenant_id=session.tenant_id, tool=session.tool, keeper=session.keeper)
    parents, seen = [session.native_id] if sharing.withheld else [], {session.pk}
    while parents:
        for child in alike.filter(parent=parents.pop(), part_of="").exclude(pk__in=list(seen)):
            seen.add(child.pk)
            if not ((cursor := Cursor.unpack(bytes(child.cursor))) and cursor.first_record):
                with_parts([child]).exclude(**sharing.withheld).update(chosen=True, **sharing.withheld)
                parents.append(child.native_id)


def remove_source(source: Source, *, by: Caller) -> int:
    """Stop following it and forget its sessions, whose number this gives. The logs themselves are never touched."""
    by.require(scopes.OPERATOR)
    with change_archive(source.tenant_id, access=True) as archive:
        audit("memory.source_removed", source, by=by, path=source.path)
        count = source.sessions.count()
        delete(source.sessions.all(), archive)
        paths = source.files.values("path")
        LogFile.objects.filter(tenant_id=source.tenant_id, path__in=paths).update(read="")  # another source has it too
        source.delete()
        wake_cleanup()
    return count


@transaction.atomic
def widen(project: Project, reaches: Project | None, *, by: Caller) -> Widening:
    """Let ``project``'s agents recall what those of ``reaches`` do, or else all that is shared with the tenant."""
    by.require(scopes.ADMIN)
    if {project.tenant_id, (reaches or project).tenant_id} != {by.tenant_id}:
        raise Forbidden("forbidden", "Recall cannot be widened beyond the tenant.")
    if project == reaches:
        raise SamovarError("invalid_reaches", _("Choose another repository of the same tenant."))
    widening, created = Widening.objects.get_or_create(tenant_id=by.tenant_id, project=project, reaches=reaches)
    if created:
        audit("memory.widened", widening, by=by, project=project.name, reaches=reaches.name if reaches else None)
    return widening


@transaction.atomic
def narrow(widening: Widening, *, by: Caller) -> None:
    by.require(scopes.ADMIN)
    audit("memory.narrowed", widening, by=by, project=widening.project.name)
    widening.delete()
