from collections.abc import Iterator

from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from samovar.core.dashboard import Need, Page, Section, add_pages, panel
from samovar.core.identity import Caller
from samovar.core.models import Channel
from samovar.core.scopes import ADMIN, OPERATOR
from samovar.core.workers import unserved_queues

add_pages(
    Page(Section.TEAM, _("Members"), "group", "admin:core_membership_changelist", ADMIN),
    Page(Section.TEAM, _("Notifications"), "notifications", "admin:core_channel_changelist", ADMIN),
    Page(Section.TEAM, _("Audit trail"), "history", "admin:core_auditevent_changelist", ADMIN),
    Page(Section.TEAM, _("REST reference"), "api", "api-reference"),
    Page(Section.MACHINE, _("Checks"), "stethoscope", "checks", OPERATOR),
    Page(Section.MACHINE, _("Tenants"), "domain", "admin:core_tenant_changelist", OPERATOR),
    Page(Section.MACHINE, _("Users"), "person", "admin:core_user_changelist", OPERATOR),
    Page(Section.MACHINE, _("Gitea sign-in"), "login", "sign-in-server", OPERATOR),
)


@panel(OPERATOR)
def workers(caller: Caller) -> Iterator[Need]:
    if missing := unserved_queues():
        detail = gettext("Nothing runs on the queues: %(queues)s.") % {"queues": ", ".join(missing)}
        yield Need(gettext("A worker is missing"), reverse("checks"), gettext("machine"), "bad", detail)


@panel(ADMIN)
def failing_channels(caller: Caller) -> Iterator[Need]:
    failing = Channel.objects.filter(tenant=caller.tenant_id, failures__gt=0)
    for pk, name, error in failing.values_list("pk", "name", "last_error"):
        yield Need(name, reverse("admin:core_channel_change", args=[pk]), gettext("notification channel"), "bad", error)
