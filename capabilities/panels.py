from collections.abc import Iterator

from django.conf import settings
from django.db.models import Count
from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from capabilities.calllog import daily_totals
from capabilities.models import Approval, CallRecord, Upstream, UpstreamTool
from samovar.core.dashboard import (
    DAYS,
    MOST_ITEMS,
    Chart,
    More,
    Need,
    Page,
    Section,
    Series,
    Step,
    add_pages,
    compact,
    first_few,
    panel,
)
from samovar.core.identity import Caller
from samovar.core.scopes import ADMIN, OPERATOR

add_pages(
    Page(Section.TOOLS, _("Catalogue"), "handyman", "catalogue"),
    Page(Section.TOOLS, _("Tokens"), "key", "admin:core_token_changelist"),
    Page(Section.TOOLS, _("Connections"), "link", "connections"),
    Page(Section.TOOLS, _("Approvals"), "approval", "admin:capabilities_approval_changelist"),
    Page(Section.TOOLS, _("Call log"), "receipt_long", "admin:capabilities_callrecord_changelist"),
    Page(Section.TOOLS, _("Upstreams"), "hub", "admin:capabilities_upstream_changelist", ADMIN),
    Page(Section.TOOLS, _("Grants"), "rule", "admin:capabilities_grant_changelist", ADMIN),
    Page(Section.BOT, _("Agent profiles"), "smart_toy", "admin:capabilities_agentprofile_changelist", ADMIN, last=True),
    Page(Section.TEAM, _("Groups"), "groups", "admin:capabilities_group_changelist", ADMIN),
    Page(
        Section.MACHINE, _("OAuth clients"), "apps", "admin:oauth2_provider_application_changelist", OPERATOR, last=True
    ),
)


@panel()
def first_call(caller: Caller) -> Iterator[Step]:
    calls = CallRecord.objects.by_clients().filter(tenant=caller.tenant_id)
    calls = calls if caller.has(ADMIN) else calls.filter(user_id=caller.user_id)
    text = gettext("A token's page has the lines for Codex, Claude Code and VS Code, and a command to try at once.")
    yield Step(
        "mcp",
        done=calls.exists(),
        title=gettext("Call a tool from an MCP client"),
        text=text if settings.MCP_ENABLED else gettext("This server does not serve /mcp. Start it with --mcp."),
        action=gettext("Create a token"),
        url=reverse("admin:core_token_add"),
        command="" if settings.MCP_ENABLED else "samovar serve --mcp",
    )


@panel()
def approvals(caller: Caller) -> Iterator[Need | More]:
    def need(each: Approval) -> Need:
        url = reverse("admin:capabilities_approval_change", args=[each.pk])
        detail = gettext("%(client)s asks to make this call.") % {"client": each.asker}
        return Need(each.capability, url, gettext("approval"), "wary", detail, each.created_at)

    pending = Approval.objects.filter(tenant=caller.tenant_id, state=Approval.State.PENDING)
    pending = pending if caller.has(ADMIN) else pending.filter(user_id=caller.user_id)
    newest = pending.only("capability", "client", "username", "created_at").order_by("-pk")[: MOST_ITEMS + 1]
    everyone = reverse("admin:capabilities_approval_changelist", query={"state__exact": Approval.State.PENDING})
    yield from first_few([need(each) for each in newest], everyone)


@panel(ADMIN)
def upstreams(caller: Caller) -> Iterator[Need]:
    enabled = Upstream.objects.filter(tenant=caller.tenant_id, enabled=True)
    page = "admin:capabilities_upstream_change"
    for pk, name, error in enabled.exclude(error="").values_list("pk", "name", "error"):
        yield Need(name, reverse(page, args=[pk]), gettext("upstream"), "bad", error)
    waiting = UpstreamTool.objects.awaiting_review().filter(upstream__in=enabled).order_by("upstream")
    for pk, name, count in waiting.values_list("upstream", "upstream__name").annotate(Count("pk")):
        detail = gettext("New or changed tools that wait for review: %(count)s.") % {"count": count}
        yield Need(name, reverse(page, args=[pk]), gettext("upstream"), "wary", detail)


@panel(ADMIN)
def calls(caller: Caller) -> Iterator[Chart]:
    totals = daily_totals(caller.tenant_id, DAYS)
    series = [
        Series(gettext("succeeded"), "main", {day: good for day, good, _failed, _asked in totals}),
        Series(gettext("failed"), "bad", {day: failed for day, _good, failed, _asked in totals}),
        Series(gettext("sent for approval"), "plain", {day: asked for day, _good, _failed, asked in totals}),
    ]
    yield Chart("calls", gettext("Tool calls"), compact(sum(sum(counts) for _day, *counts in totals)), series)
