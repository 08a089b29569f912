"""Who sees what. Search, transcripts, lists and ``memory.read`` all start from ``visible_to``."""

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from memory_search.models import Session, ToolName, Widening
from samovar.core import scopes
from samovar.core.errors import NotFound, SamovarError
from samovar.core.identity import Caller
from samovar.core.models import Project

_SHORTEST_PREFIX = 4


def keeper_of(caller: Caller) -> str:
    """Whose a pushed session is: the user's, or else the token's, by name, so that it outlives a renewal."""
    return f"user:{caller.user_id}" if caller.user_id else caller.client[:128]


def rule_for(caller: Caller) -> Q:
    """A person sees what is theirs or shared with the tenant; an agent, what is shared with its repository."""
    if caller.binding is None:
        return Q(tenant_id=caller.tenant_id) & (Q(shared_with_tenant=True) | Q(keeper=keeper_of(caller)))
    own = caller.binding.project_id
    reaches = set(Widening.objects.filter(project_id=own).values_list("reaches", flat=True))
    rule = Q(shared_with_project=True, project__in=tuple(sorted({own, *filter(None, reaches)})))
    return Q(tenant_id=caller.tenant_id) & (rule | Q(shared_with_tenant=True) if None in reaches else rule)


def visible_to(caller: Caller) -> QuerySet[Session]:
    caller.require(scopes.MEMORY_READ)
    return Session.objects.filter(rule_for(caller)).defer("cursor", "shadowed")


def find_session(reference: str, among: QuerySet[Session]) -> Session:
    """By id, by the start of one, or as ``tool:id``. One that the caller may not see does not exist."""
    tool, __, name = reference.partition(":")
    among, name = (among.filter(tool=tool), name) if tool in ToolName.values and name else (among, reference)
    found = list(among.filter(native_id=name)[:2]) if name.isprintable() else []
    if not found and len(name) >= _SHORTEST_PREFIX and name.isprintable():
        found = list(among.filter(native_id__startswith=name)[:2])
    if not found:
        message = _("There is no session %(id)s.") % {"id": repr(reference)}
        raise NotFound("session_not_found", message, hint=_("Take an id from a search."))
    if len(found) > 1:
        hint = _("Give more of the id, or put its tool before it, as in codex:ID.")
        message = _("More than one session has an id like %(id)s.") % {"id": repr(reference)}
        raise SamovarError("ambiguous_session", message, hint=hint)
    return found[0]


def find_project(name: str, tenant_id: int) -> Project:
    found = list(Project.objects.filter(Q(name__iexact=name) | Q(remote__iexact=name), tenant_id=tenant_id)[:2])
    if len(found) != 1:
        hint = _("Name a connected repository as owner/name, or as host/owner/name if two have that name.")
        message = _("There is no single repository %(name)s.") % {"name": repr(name)}
        raise NotFound("project_not_found", message, hint=hint)
    return found[0]


def narrowed(tool: str, project: str) -> Q:
    """``project`` is a connected repository, or a working folder by its path or its last name."""
    rule = Q(tool=tool) if tool else Q()
    if name := project.replace("\0", " ").rstrip("/"):
        folder = Q(cwd=name) | Q(cwd__iendswith=f"/{name}") | Q(cwd__iendswith=f"\\{name}")
        rule &= Q(project__name__iexact=name) | Q(project__remote__iexact=name) | folder
    return rule


def listed_for(caller: Caller, tool: str = "", project: str = "") -> QuerySet[Session]:
    return visible_to(caller).filter(narrowed(tool, project)).select_related("project", "owner")
