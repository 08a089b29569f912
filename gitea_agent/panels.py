from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, Sum
from django.urls import reverse
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from gitea_agent.admin.deliveries import place_of
from gitea_agent.admin.tasks import BULKY
from gitea_agent.admin.wording import in_brief, tone_of
from gitea_agent.codex import config
from gitea_agent.messages.failures import Failure, readers_language
from gitea_agent.models import BotPull, Conversation, CostTotal, Delivery, Effect, Provider, Repository, Task, TaskTotal
from gitea_agent.models.money import roughly, side_by_side
from gitea_agent.queue import approvals
from gitea_agent.reports.change import with_fates
from gitea_agent.reports.worth import Tally, worth_for
from gitea_agent.repositories.connect import NO_DELIVERY_HINT
from gitea_agent.repositories.file_status import problems_of
from gitea_agent.states import ACTIVE, CLAIMABLE, State
from samovar.core import dashboard
from samovar.core.dashboard import (
    MOST_ITEMS,
    Activity,
    Chart,
    More,
    Need,
    Page,
    Section,
    Series,
    Step,
    Table,
    compact,
    first_few,
    panel,
)
from samovar.core.identity import Caller
from samovar.core.scopes import ADMIN, OPERATOR

ANSWERED = [State.SUCCEEDED, State.SUCCEEDED_WITH_REST_FALLBACK]
FAILED = [State.FAILED, State.FAILED_REPLY]
#: A failure or a question needs a person until its conversation goes on or closes, and for this long at most.
WANTED_FOR = timedelta(days=7)
#: The home page looks at this many of the newest rows of a kind.
RECENT = 200
#: The rows of the table of pull requests. REST has them all.
MOST_TALLIES = 20

dashboard.add_pages(
    Page(Section.BOT, _("Tasks"), "task_alt", "admin:gitea_agent_task_changelist", ADMIN),
    Page(Section.BOT, _("Deliveries"), "move_to_inbox", "admin:gitea_agent_delivery_changelist", ADMIN),
    Page(Section.BOT, _("Repositories"), "folder_open", "admin:gitea_agent_repository_changelist", ADMIN),
    Page(Section.MACHINE, _("Model"), "neurology", "gitea-model", OPERATOR),
    Page(Section.MACHINE, _("Budget"), "savings", "gitea-budget", OPERATOR),
    Page(Section.MACHINE, _("Gitea servers"), "dns", "admin:gitea_agent_instance_changelist", OPERATOR),
)


@panel(ADMIN)
def first_reply(caller: Caller) -> Iterator[Step]:
    def operators(action: str, url_name: str, command: str) -> dict[str, str]:
        return {"action": action, "url": reverse(url_name), "command": command} if caller.has(OPERATOR) else {}

    repository = Repository.objects.filter(tenant=caller.tenant_id).select_related("instance").first()
    deliveries = Delivery.objects.filter(tenant=caller.tenant_id)
    answered = Task.objects.filter(tenant=caller.tenant_id, state__in=ANSWERED).exists()
    yield Step(
        "model",
        answered or Provider.objects.filter(tenants=caller.tenant_id).exists() or _has_model(),
        gettext("Choose a model"),
        gettext("The operator adds a provider with its API key, or signs in with a ChatGPT account."),
        **operators(gettext("Set the model"), "gitea-model", "samovar model login"),
    )
    yield Step(
        "gitea",
        repository is not None,
        gettext("Connect Gitea"),
        gettext("The operator gives the token of the bot's Gitea account. Samovar creates the webhook."),
        **operators(
            gettext("Connect"), "admin:gitea_agent_repository_add", "samovar gitea connect URL --repo OWNER/NAME"
        ),
    )
    yield Step(
        "deliveries",
        answered or deliveries.exclude(event=Delivery.POLLED).exists(),
        gettext("Receive a first delivery"),
        f"{gettext('No delivery yet.')} {NO_DELIVERY_HINT}",
        gettext("Deliveries"),
        reverse("admin:gitea_agent_delivery_changelist"),
    )
    yield Step(
        "reply",
        answered,
        gettext("Get a first reply"),
        gettext("Mention the bot in a comment on any issue."),
        gettext("Open the issues"),
        f"{repository.url}/issues" if repository else "",
        gettext("@%(bot)s what does this repository do?") % {"bot": repository.instance.bot_login}
        if repository
        else "",
    )


def _has_model() -> bool:
    try:
        return config.is_set_up()
    except Failure:
        return False


@panel(ADMIN)
def stuck_tasks(caller: Caller) -> Iterator[Need | More]:
    for state in (State.BLOCKED_WORKSPACE, *FAILED, State.WAITING_USER):
        tasks = _newest(caller, state)
        wanted = tasks if state == State.BLOCKED_WORKSPACE else _still_unanswered(tasks)
        everyone = reverse("admin:gitea_agent_task_changelist", query={"state__exact": state})
        yield from first_few([Need(**_item(task)) for task in wanted[: MOST_ITEMS + 1]], everyone)


def _still_unanswered(ended: QuerySet[Task]) -> QuerySet[Task]:
    later = Task.objects.filter(conversation=OuterRef("conversation"), pk__gt=OuterRef("pk"))
    recent = _tasks().filter(pk__in=ended.values("pk")[:RECENT], finished_at__gte=timezone.now() - WANTED_FOR)
    # The approval itself is listed.
    return recent.filter(~Exists(later), conversation__closed_at=None).exclude(error_code=approvals.NEEDED)


@panel(ADMIN)
def held_pushes(caller: Caller) -> Iterator[Need]:
    """No list shows these apart, so they are all here, until their issue or pull request is closed."""
    where = {"repository": OuterRef("repository"), "number": OuterRef("number")}
    closed = Conversation.objects.filter(**where, closed_at__gte=OuterRef("task__requested_at"))
    ended = BotPull.objects.filter(**where, outcome__in=[BotPull.Outcome.CLOSED, *BotPull.MERGED])
    pushes = Effect.objects.filter(state=Effect.State.HELD, repository__tenant=caller.tenant_id)
    newest = pushes.filter(~Exists(closed), ~Exists(ended)).order_by("-pk").values_list("task", flat=True)[:RECENT]
    for task in with_fates(_tasks()).filter(pk__in=list(newest)):
        detail = gettext("Its change touches CI or Samovar configuration, and waits to be released or rejected.")
        yield Need(**_item(task, label=gettext("held push"), tone="wary", detail=detail))


@panel(ADMIN)
def bad_files(caller: Caller) -> Iterator[Need | More]:
    def need(each: Repository) -> Need:
        url = reverse("admin:gitea_agent_repository_change", args=[each.pk])
        return Need(each.name, url, gettext("bad file"), "wary", problems_of(each)[0].in_words(readers_language()))

    served = Repository.objects.filter(tenant=caller.tenant_id).exclude(status=Repository.Status.DISABLED)
    needs = [need(each) for each in served.exclude(file_bad_commit="")[: MOST_ITEMS + 1]]
    yield from first_few(needs, reverse("admin:gitea_agent_repository_changelist"))


@panel(ADMIN)
def held_requests(caller: Caller) -> Iterator[Need | More]:
    def need(each: Delivery) -> Need:
        url = reverse("admin:gitea_agent_delivery_change", args=[each.pk])
        title = f"{place_of(each)} · {each.sender}"
        detail = " · ".join(filter(None, [Truncator(each.request_text).chars(120), each.get_reason_display()]))
        return Need(title, url, gettext("held request"), "wary", detail, each.created_at)

    held = Delivery.objects.filter(tenant=caller.tenant_id, outcome=Delivery.Outcome.HELD).prefetch_related("instance")
    everyone = reverse("admin:gitea_agent_delivery_changelist", query={"outcome__exact": Delivery.Outcome.HELD})
    yield from first_few([need(each) for each in held.order_by("-pk")[: MOST_ITEMS + 1]], everyone)


@panel(ADMIN)
def running(caller: Caller) -> Iterator[Activity]:
    for state in (*ACTIVE, *CLAIMABLE):
        for task in _newest(caller, state)[: MOST_ITEMS * 2 if state in ACTIVE else MOST_ITEMS]:
            spent = gettext("%(count)s tokens so far") % {"count": compact(task.tokens)}
            yield Activity(**_item(task, detail=f"{task.resource} · {spent}") if state in ACTIVE else _item(task))


def _tasks() -> QuerySet[Task]:
    return Task.objects.select_related("repository").defer(*BULKY).order_by("-pk")


def _newest(caller: Caller, state: State) -> QuerySet[Task]:
    """One state at a time is one range of one index."""
    return _tasks().filter(tenant=caller.tenant_id, state=state)


def _item(task: Task, **instead: str) -> dict[str, Any]:
    return {
        "title": task.title,
        "url": reverse("admin:gitea_agent_task_change", args=[task.pk]),
        "label": task.get_state_display(),
        "tone": tone_of(task.state),
        "detail": f"{task.resource} · {in_brief(task)}",
        "since": task.finished_at or task.created_at,
        **instead,
    }


@panel(ADMIN)
def figures(caller: Caller) -> Iterator[Chart | Table]:
    totals: Any = TaskTotal.objects.filter(tenant=caller.tenant_id, day__gte=dashboard.days()[0])
    sums = {"count": Sum("tasks"), "spent": Sum("tokens"), "unknown": Sum("unpriced")}
    outcomes: dict[str, Any] = defaultdict(Counter)
    tokens: Any = Counter()
    unpriced: Any = Counter()
    seconds: Any = Counter()
    for row in totals.values("day", "state").annotate(**sums, took=Sum("seconds")):
        outcome = "answered" if row["state"] in ANSWERED else "failed" if row["state"] in FAILED else "other"
        outcomes[outcome][row["day"]] += row["count"]
        tokens[row["day"]] += row["spent"]
        unpriced[row["day"]] += row["unknown"]
        seconds[row["day"]] += row["took"] if outcome == "answered" else 0
    answered, failed, other = (outcomes[each] for each in ("answered", "failed", "other"))
    ended, replies = answered + failed + other, answered.total()

    yield Chart("tasks", gettext("Tasks"), compact(ended.total()), [Series(gettext("ended"), "main", ended)])
    yield Chart(
        "outcomes",
        gettext("Outcomes"),
        gettext("%(share)s answered") % {"share": f"{replies / ended.total():.0%}"} if ended else "–",
        [
            Series(gettext("answered"), "good", answered),
            Series(gettext("failed"), "bad", failed),
            Series(gettext("stopped or asked"), "plain", other),
        ],
    )
    yield Chart(
        "replies",
        gettext("Mean time to reply"),
        dashboard.span(seconds.total() / replies) if replies else "–",
        [Series(gettext("mean"), "main", {day: seconds[day] / count for day, count in answered.items()})],
        dashboard.span,
    )
    title = gettext("Tokens used")
    yield Chart("tokens", title, compact(tokens.total()), [Series(title, "main", tokens)], compact)

    costs: Any = CostTotal.objects.filter(tenant=caller.tenant_id, day__gte=dashboard.days()[0])
    yield from _cost_charts(costs, unpriced)

    if costliest := totals.values("repository", "repository__name").annotate(**sums).order_by("-spent")[:MOST_ITEMS]:
        paid = _summed(costs, "repository", "currency")
        rows = [
            [
                row["repository__name"],
                compact(row["count"]),
                compact(row["spent"]),
                _and_unpriced(side_by_side(paid[row["repository"]]), row["unknown"]),
            ]
            for row in costliest
        ]
        headings = [gettext("Repository"), gettext("Tasks"), title, gettext("Cost")]
        yield Table(gettext("Where the tokens go"), headings, rows)


@panel()
def pull_requests(caller: Caller) -> Iterator[Table]:
    worth = worth_for(caller)
    if not (worth.rows or worth.incomplete):
        return
    shown = worth.rows[:MOST_TALLIES]
    columns = {
        BotPull.Outcome.MERGED_UNCHANGED: gettext("Merged as they were"),
        BotPull.Outcome.MERGED_CHANGED: gettext("Merged after changes"),
        BotPull.Outcome.CLOSED: gettext("Closed unmerged"),
        BotPull.Outcome.OPEN: gettext("Still open"),
    }
    if any(row.outcomes[BotPull.Outcome.UNKNOWN] for row in shown):
        columns[BotPull.Outcome.UNKNOWN] = gettext("Not yet known")
    notes = [gettext("The cost of a merged one includes what the closed ones cost.")]
    if len(shown) < len(worth.rows):
        notes.append(gettext("These are the busiest rows. %(url)s has them all.") % {"url": reverse("api-worth")})
    if worth.incomplete:
        notes.append(gettext("Gitea did not say whether you may read some repositories, so those are left out."))
    headings = [gettext("Repository"), gettext("Model"), *columns.values(), gettext("Cost of a merged one")]
    rows = [
        [
            row.repository,
            row.model or gettext("unknown"),
            *(compact(row.outcomes[each]) for each in columns),
            _cost_of_one(row),
        ]
        for row in shown
    ]
    yield Table(gettext("The bot's pull requests, of all time"), headings, rows, " ".join(notes), wide=True)


def _cost_of_one(row: Tally) -> str:
    unknown = gettext("unknown") if row.merged and row.unpriced else ""
    return " + ".join(filter(None, [side_by_side(row.costs_per_merged), unknown])) or "–"


def _cost_charts(costs: QuerySet[CostTotal], unpriced: Any) -> Iterator[Chart]:
    """One for each currency, and one for the tasks that those leave out."""
    title = gettext("Cost")
    for currency, days in sorted(_summed(costs, "currency", "day").items()):
        series = Series(title, "main", {day: float(cost) for day, cost in days.items()})
        total = roughly(sum(days.values()), currency)
        yield Chart(f"cost-{currency}", title, total, [series], partial(roughly, currency=currency))
    if unpriced.total():
        title = gettext("Tasks of unknown cost")
        yield Chart("unpriced", title, compact(unpriced.total()), [Series(title, "plain", unpriced)])


def _summed(costs: QuerySet[CostTotal], outer: str, inner: str) -> dict[Any, dict[Any, Any]]:
    sums: dict[Any, dict[Any, Any]] = defaultdict(dict)
    for one, other, cost in costs.values_list(outer, inner).annotate(Sum("cost")):
        sums[one][other] = cost
    return sums


def _and_unpriced(cost: str, tasks: int) -> str:
    unknown = gettext("%(count)s of unknown cost") % {"count": compact(tasks)} if tasks else ""
    return " · ".join(filter(None, [cost, unknown])) or "–"
