from collections.abc import Iterator

from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from samovar.core.dashboard import Need, Page, Section, add_pages, panel
from samovar.core.identity import Caller
from samovar.core.scopes import ADMIN, OPERATOR
from samovar.core.workers import unserved_queues

add_pages(
    Page(Section.TEAM, _("Members"), "group", "admin:core_membership_changelist", ADMIN),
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
