"""Why did nothing happen? The deliveries tell, with the comment's text and the exact reason."""

import json
from datetime import timedelta
from itertools import permutations

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from gitea_agent.intake.admission import settle
from gitea_agent.intake.excerpts import LONGEST_EXCERPT
from gitea_agent.models import CostTotal, Delivery, Repository, TenantBudget
from gitea_agent.reports import cron
from gitea_agent.tasks import keep_house
from gitea_agent.tests import offline
from gitea_agent.tests.test_controls import act, gitea
from gitea_agent.tests.test_outcomes import held_request, page_of
from gitea_agent.triggers import review_key

pytestmark = pytest.mark.offline
LIST, REST = "/admin/gitea_agent/delivery/", "/api/v1/gitea/deliveries/"
ISSUE = "http://gitea.invalid/acme/widget/issues/1"


@pytest.fixture
def console(client, member):
    client.force_login(member("ann", role="admin"))
    return client


@pytest.fixture
def found(api, console):
    """The ids that a search finds, which are the same in the console, in REST and by the command."""
    admin = api("admin")

    def search(term, *, tasks=False, everyone=False):
        model, name = ("task", "tasks") if tasks else ("delivery", "deliveries")
        query = {"q": term, **({"from": "everyone"} if everyone else {})}
        ids = [row.pk for row in console.get(f"/admin/gitea_agent/{model}/", query).context["cl"].result_list]
        own = {} if everyone or "#issuecomment" in term else {"own": "false"}
        rest = admin.get(f"/api/v1/gitea/{name}/", {"q": term, **own}).json()["results"]
        printed = json.loads(gitea(name, "--json", "--search", term, *(["--all"] if everyone else [])))
        assert [row["id"] for row in rest] == [row["id"] for row in printed] == ids
        return ids

    return search


def newest():
    return Delivery.objects.latest("pk")


def stored():
    return json.dumps(list(Delivery.objects.values()), default=str)


def test_the_bots_own_deliveries_are_hidden_unless_asked_for(hook, found):
    hook.comment("Mine.", comment_id=7, sender={"login": "ccweb-bot", "id": 4})
    own = newest()
    hook.comment("@ccweb-bot hello", sender={"login": "renovate", "id": 9, "is_bot": True})
    other = newest()

    assert found("") == found("#1") == [other.pk] and "Another bot did this" in gitea("deliveries")
    assert found("", everyone=True) == [other.pk, own.pk]
    assert found(f"{ISSUE}#issuecomment-7") == [own.pk]


def test_a_comments_link_finds_that_comment_or_says_that_it_never_came(hook, console, found):
    hook.comment("> @ccweb-bot <b>quoted</b>", comment_id=7)
    row = newest()
    hook.comment("Another one.", comment_id=8)

    assert found(f"{ISSUE}#issuecomment-7") == [row.pk] and found(f"{ISSUE}#issuecomment-9") == []
    for page in (console.get(LIST, {"q": f"{ISSUE}#issuecomment-7"}).text, console.get(page_of(row)).text):
        assert "&lt;b&gt;quoted" in page and "only in a quote" in page and "no delivery for" not in page
    assert "did not reach Samovar" in console.get(LIST, {"q": f"{ISSUE}#issuecomment-9"}).text
    elsewhere = ISSUE.replace("widget", "gadget")
    assert "acme/gadget is not connected" in console.get(LIST, {"q": f"{elsewhere}#issuecomment-7"}).text


def test_a_task_is_found_by_its_number(repository, found):
    task = offline.task(repository, 10**6)
    on_that_issue = offline.task(repository, task.pk)

    assert found(f"task {task.pk}", tasks=True) == found(f"任务 {task.pk}", tasks=True) == [task.pk]
    assert found(f"#{task.pk}", tasks=True) == [on_that_issue.pk]
    assert found(str(task.pk), tasks=True) == [on_that_issue.pk, task.pk]


@pytest.mark.parametrize(
    ("own", "shared", "words"),
    [
        ({"hourly_runs": 1}, {}, "as many tasks as one hour allows"),
        ({"daily_tasks": 1}, {}, "repository has reached its limit of tasks"),
        ({"daily_tokens": 5}, {}, "repository has reached its limit of tokens"),
        ({"daily_cost": 1, "currency": "USD"}, {}, "repository has reached its limit of cost"),
        ({}, {"daily_tasks": 1}, "tenant has reached its limit of tasks"),
        ({}, {"daily_tokens": 5}, "tenant has reached its limit of tokens"),
        ({}, {"monthly_cost": 1, "currency": "USD"}, "tenant has reached its limit of cost"),
    ],
)
def test_the_reason_names_the_budget_also_for_a_retry(hook, api, repository, own, shared, words):
    offline.task(repository, state="failed").turns.create(kind="main", tokens=5)
    today = timezone.now().date()
    CostTotal.objects.create(tenant=repository.tenant, repository=repository, day=today, currency="USD", cost=1)
    Repository.objects.update(**own)
    TenantBudget.objects.create(tenant=repository.tenant, **shared)

    hook.comment("@ccweb-bot fix it")
    hook.comment("@ccweb-bot retry")

    retry, mention = api("admin").get(REST).json()["results"]
    assert all(row["outcome"] == "rejected" and words in row["explanation"] and row["hint"] for row in (retry, mention))
    assert "“retry” was refused" in retry["explanation"]


def test_the_reason_says_what_is_switched_off_and_what_a_command_did(hook, repository):
    def reason():
        return json.loads(gitea("deliveries", "--json"))[0]["explanation"]

    hook.send("issue_label", offline.captured("issue-assigned")[1] | {"action": "label_updated"})
    assert "No label is set" in reason()
    for command, words in [("retry", "did not fail"), ("stop", "found nothing"), ("help", "“help” was carried out")]:
        hook.comment(f"@ccweb-bot {command}")
        assert words in reason()
    Repository.objects.update(ways=[])
    hook.comment("@ccweb-bot fix it")
    assert "switched off: a mention in a comment" in reason()


def test_a_text_is_masked_and_cut_short_before_it_is_stored(hook):
    key = "ghp_" + "aB3d" * 9
    hook.comment(f"{offline.TOKEN} {offline.SECRET} {'x' * (LONGEST_EXCERPT // 2 - 80)} {key} {'y' * 9000}")
    assert "[masked]" in newest().text and len(newest().text) <= LONGEST_EXCERPT + 10
    assert not any(secret in stored() for secret in (offline.TOKEN, offline.SECRET, key[:8]))


def test_no_text_is_kept_from_a_repository_that_is_not_served(hook):
    hook.comment("private", repository={"id": 99, "owner": "acme", "name": "other"})
    Repository.objects.update(status="disabled")
    hook.comment("private")
    assert Delivery.objects.count() == 2 and "private" not in stored()


def test_only_the_tenants_admins_read_a_text(hook, api, client, member):
    hook.comment("Just chatting.")
    row = newest()

    assert api("admin").get(f"{REST}{row.pk}/").json()["text"] == "Just chatting."
    assert api("capability:*", "memory:read").get(f"{REST}{row.pk}/").status_code == 403
    assert api("admin", tenant="other").get(f"{REST}{row.pk}/").status_code == 404
    member("wei", role="member")
    client.force_login(member("wei", role="admin", tenant="other"))
    for path in (page_of(row), LIST, "/admin/t/default/gitea_agent/delivery/", "/admin/t/default/"):
        assert "Just chatting." not in client.get(path, follow=True).text


@pytest.mark.parametrize("deleted", ["comment", "issues", "repository"])
def test_a_text_is_erased_with_its_original(hook, console, repository, deleted):
    hook.comment("regretted", comment_id=7)
    row = newest()
    hook.comment("spared", number=2)
    request = held_request(repository, key="comment:7", text="@ccweb-bot regretted")

    if deleted == "comment":
        hook.comment("regretted", comment_id=7, action="deleted")
    else:
        about = {"repository": {"id": 1, "owner": "acme", "name": "widget"}, "sender": {"login": "alice"}}
        hook.send(deleted, about | {"action": "deleted", "issue": {"number": 1} if deleted == "issues" else None})
    settle(row, Delivery.Outcome.IGNORED)  # by a worker that had read it before
    if deleted != "repository":
        hook.comment("regretted", comment_id=7)  # Gitea delivers it again

    assert "regretted" not in stored() and ("spared" in stored()) == (deleted != "repository")
    page = console.get(page_of(request))
    assert "has erased its copy" in page.text and page.context["offered"] == []


@pytest.mark.parametrize("arrival", list(permutations(range(3))))
@pytest.mark.parametrize("edited", ["comment", "description"])
def test_only_the_last_version_of_a_text_is_kept(hook, edited, arrival):
    versions, start = ["first", "regretted", "mended"], timezone.now()
    about = {name: offline.captured("issue-comment-mention")[1][name] for name in ("repository", "sender")}
    hook.comment("spared")

    for nth in arrival:
        at = start + timedelta(seconds=nth)
        more = {"action": "edited", "changes": {"body": {"from": versions[nth - 1]}}} if nth else {}
        if edited == "comment":
            hook.comment(versions[nth], comment_id=7, at=at, **more)
        else:
            issue = {"number": 1, "body": versions[nth], "updated_at": at.isoformat()}
            hook.send("issues", about | {"action": "opened", "issue": issue} | more)

    kept = Delivery.objects.values_list("text", "is_text_outdated")
    assert sorted(kept) == [("", True), ("", True), ("mended", False), ("spared", False)]


@pytest.mark.parametrize("action", ["edited", "deleted"])
def test_a_review_keeps_no_quote_of_a_comment_that_is_taken_back(hook, console, action):
    for review, words in enumerate(["spared", "regretted"]):
        hook.comment(f"calc.py, line 2:\n{words}")
        Delivery.objects.filter(pk=newest().pk).update(comment_id=None, trigger_key=review_key(review))
    row = newest()

    more = {"changes": {"body": {"from": "regretted"}}} if action == "edited" else {}
    hook.comment("mended" if more else "regretted", comment_id=7, action=action, **more)

    assert "regretted" not in stored() and "spared" in stored()
    assert "has erased the earlier version" in console.get(page_of(row)).text


def test_an_edit_does_not_withdraw_a_held_request(hook, console, repository):
    request = held_request(repository, key="comment:7", text="@ccweb-bot as asked")
    Delivery.objects.update(text="@ccweb-bot as asked")

    hook.comment("Something else.", comment_id=7, action="edited", changes={"body": {"from": "Another text."}})

    request.refresh_from_db()
    assert (request.outcome, request.text, request.is_text_erased) == ("held", "", False)
    assert "as asked" in console.get(page_of(request)).text


def test_a_text_goes_with_its_delivery(hook, settings, tmp_path):
    settings.HOME = tmp_path
    hook.comment("old")
    Delivery.objects.update(created_at=timezone.now() - timedelta(days=settings.DELIVERY_DAYS, minutes=1))
    hook.comment("new")
    keep_house()
    assert Delivery.objects.values_list("text", flat=True).get() == "new"


def test_a_task_shows_what_it_ran_with_and_a_repository_what_it_spent_today(api, console, repository, tenant):
    Repository.objects.update(daily_tokens=9000)
    task, yesterday = offline.task(repository), timezone.now() - timedelta(days=1)
    task.turns.create(kind="main", tokens=1200, profile="careful", provider="local", model="big-model")
    offline.task(repository, created_at=yesterday).turns.create(kind="main", tokens=7, started_at=yesterday)
    offline.task(offline.repository(tenant, "gadget", 2)).turns.create(kind="main", tokens=7)
    CostTotal.objects.create(tenant=tenant, repository=repository, day=timezone.now().date(), currency="USD", cost=2)

    assert all(name in console.get(page_of(task)).text for name in ("careful", "big-model"))
    page = console.get(page_of(repository)).text
    assert "1,200 of 9,000 a day" in page and "2.00 USD" in page
    spent = api("admin").get(f"/api/v1/gitea/repositories/{repository.pk}/spending/").json()
    assert (spent["tasks"], spent["tokens"], spent["costs"]) == (1, 1200, {"USD": 2})


def test_rows_from_before_these_columns_read_well(api, console, repository, found):
    old = MigrationLoader(connection).project_state(("gitea_agent", "0012_automatic_work")).apps
    task, tenant = offline.task(repository, state="failed"), {"tenant_id": repository.tenant_id}
    old.get_model("gitea_agent.Turn").objects.create(task_id=task.pk, kind="main")
    old.get_model("gitea_agent.Control").objects.create(
        **tenant, key="admin:k", action="retry", target=f"task:{task.pk}"
    )
    about = {"instance_id": repository.instance_id, "repository_id": repository.pk, "number": 1, **tenant}
    about |= {"event": "issue_comment", "action": "created", "outcome": "rejected"}
    rows = [
        old.get_model("gitea_agent.Delivery").objects.create(**about, key=reason, reason=reason, trigger_key=key)
        for reason, key in (("over_budget", "comment:7"), ("no_mention", ""))
    ]

    assert [found(f"{ISSUE}#issuecomment-{number}") for number in (7, 8)] == [[row.pk] for row in rows]
    assert "may be among them" in console.get(LIST, {"q": f"{ISSUE}#issuecomment-8"}).text
    assert "A budget is spent. Raise" in console.get(page_of(rows[0])).text
    assert console.get(page_of(task)).context["setups"] == []
    assert gitea("retry", task.pk, "--reason", "Again.", "--idempotency-key", "k") == "This request was sent before.\n"
    assert act(api("admin"), f"tasks/{task.pk}/retry", "k").json()["changed"]


def test_the_usual_schedules_are_put_in_words():
    lines = {
        "5 * * * *": "every hour, at minute 5",
        "0 3 * * *": "every day at 03:00",
        "30 9 * * MON-wed,7": "every Monday, Tuesday, Wednesday, Sunday at 09:30",
        "0 0 1 * *": "on day 1 of every month at 00:00",
        **dict.fromkeys(["0 */2 * * *", "0 3 1 * 1", "0 3 * 6 *", "0 * * * 1", "0 3 * * 1#2"], ""),
    }
    assert {line: cron.in_words(line) for line in lines} == lines
