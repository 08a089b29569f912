"""Who sees what. Search, transcripts, lists and ``memory.read`` all start from ``visible_to``."""

from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from memory_search.models import BOT, SOURCE, Session, ToolName, Widening
from samovar.core import scopes
from samovar.core.errors import NotFound, SamovarError
from samovar.core.identity import Binding, Caller, digest_of
from samovar.core.models import Project, Token
from samovar.core.readers import may_read

_SHORTEST_PREFIX = 4


def identify_keeper(caller: Caller) -> str:
    """Whose a pushed session is: the user's, or else that of whoever holds the token's present secret."""
    if caller.user_id:
        return f"user:{caller.user_id}"
    if caller.token_id is None:
        return caller.client
    digest = Token.objects.filter(pk=caller.token_id).values_list("digest", flat=True).first()
    return f"{caller.client}#{digest_of(digest or '')[:16]}"


class View(NamedTuple):
    rule: Q
    #: Gitea did not say whether the caller may read some repository, so its sessions are left out.
    is_partial: bool = False


def build_view(caller: Caller) -> View:
    rule, is_partial = _of_agent(caller, caller.binding) if caller.binding else _of_person(caller)
    return View(Q(tenant_id=caller.tenant_id) & rule, is_partial)


def _of_person(caller: Caller) -> View:
    """What is theirs or shared with them. What the server reads itself is the admins', and a token without a user's."""
    own = Q(keeper=identify_keeper(caller))
    if not caller.is_member:
        own |= Q(keeper__in=(SOURCE, BOT), hidden_from_admins=False)
    return _as_reader(caller, own | Q(shared_with_tenant=True))


def _of_agent(caller: Caller, binding: Binding) -> View:
    """What is shared with its repository, and with those that its recall was widened to."""
    reaches = set(Widening.objects.filter(project_id=binding.project_id).values_list("reaches", flat=True))
    rule = Q(shared_with_project=True, project__in=tuple(sorted({binding.project_id, *filter(None, reaches)})))
    return _as_reader(caller, rule | Q(shared_with_tenant=True)) if None in reaches else View(rule)


def _as_reader(caller: Caller, seen: Q) -> View:
    """Gitea is asked only about repositories with a session that is not ``seen`` anyway."""
    offered = Session.objects.filter(tenant_id=caller.tenant_id, shared_with_readers=True, project__isnull=False)
    answers = may_read(set(offered.exclude(seen).values_list("project", flat=True).distinct()), caller.user_id)
    if readable := tuple(sorted(project for project, may in answers.items() if may)):
        seen |= Q(shared_with_readers=True, project__in=readable)
    return View(seen, None in answers.values())


def visible_to(caller: Caller) -> QuerySet[Session]:
    caller.require(scopes.MEMORY_READ)
    return Session.objects.filter(build_view(caller).rule).defer("cursor", "shadowed", "repeated")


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


def build_filter(tool: str, project: str) -> Q:
    """``project`` is a connected repository, or a working folder by its path or its last name."""
    rule = Q(tool=tool) if tool else Q()
    if name := project.replace("\0", " ").rstrip("/"):
        folder = Q(cwd=name) | Q(cwd__iendswith=f"/{name}") | Q(cwd__iendswith=f"\\{name}")
        rule &= Q(project__name__iexact=name) | Q(project__remote__iexact=name) | folder
    return rule


def listed_for(caller: Caller, tool: str = "", project: str = "") -> QuerySet[Session]:
    return visible_to(caller).filter(build_filter(tool, project)).select_related("project", "owner")
