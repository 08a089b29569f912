from collections.abc import Iterator

from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from memory_search.archive import access
from memory_search.models import ToolName
from samovar.core.dashboard import Page, Section, Step, add_pages, panel
from samovar.core.identity import Caller
from samovar.core.scopes import ADMIN, OPERATOR
from samovar.core.web.address import public_url

add_pages(
    Page(Section.SESSIONS, _("Search"), "search", "admin:memory_search_session_search"),
    Page(Section.SESSIONS, _("All sessions"), "forum", "admin:memory_search_session_changelist"),
    Page(Section.SESSIONS, _("Search index"), "database", "admin:memory_search_session_index"),
    Page(Section.BOT, _("Recall"), "share", "admin:memory_search_widening_changelist", ADMIN),
)


@panel()
def first_search(caller: Caller) -> Iterator[Step]:
    title, index = gettext("Search your agent sessions"), reverse("admin:memory_search_session_index")
    if access.visible_to(caller).exists():
        yield Step("sessions", True, title, "", gettext("Search"), reverse("admin:memory_search_session_search"))
    elif caller.has(OPERATOR):
        text = gettext("Add a folder of logs, which are only read. These tools are known: %(tools)s.")
        text %= {"tools": ", ".join(ToolName.labels)}
        yield Step("sessions", False, title, text, gettext("Add a folder"), f"{index}#add", "samovar sessions add PATH")
    else:
        text = gettext("Push your own logs from your machine, with a token that has memory:write.")
        command = f"SAMOVAR_URL={public_url()} SAMOVAR_TOKEN=… samovar sessions push"
        yield Step("sessions", False, title, text, gettext("Create a token"), reverse("admin:core_token_add"), command)
