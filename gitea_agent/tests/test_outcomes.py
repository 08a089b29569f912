"""A control says what it did, a task what became of its change, and every decision has a no."""

from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.html import escape
from msgspec.structs import replace

from gitea_agent.forge.objects import User
from gitea_agent.intake import held
from gitea_agent.intake.admission import judge
from gitea_agent.models import Delivery, Effect, Repository, Task
from gitea_agent.tests import offline
from gitea_agent.tests.test_controls import act, gitea
from gitea_agent.triggers import Subject, Trigger
from samovar.core.identity import caller_for_operator
from samovar.core.models import AuditEvent
from samovar.core.models.projects import thread_removed

pytestmark = pytest.mark.offline


@pytest.fixture
def repository(repository):
    repository.language = "en"
    repository.save()
    return repository


@pytest.fixture
def console(client, member):
    client.force_login(member("ann", role="admin"))
    return client


def page_of(row):
    return f"/admin/gitea_agent/{row._meta.model_name}/{row.pk}/change/"


def audited(action):
    return AuditEvent.objects.filter(action=f"control.{action}").count()


def notices():
    return list(Effect.objects.filter(kind="notice").values_list("body", flat=True))


def with_push(task, state):
    task.effects.create(repository=task.repository, number=task.number, key=f"push:{task.pk}", kind="push", state=state)
    return task


def held_change(repository, **fields):
    return with_push(offline.task(repository, state="succeeded", commit="c0ffee", diff="+x", **fields), "held")


def held_request(repository, number=1, sender=2, refusal=Delivery.Reason.RIGHTS_UNKNOWN, **fields):
    key = f"comment:{Delivery.objects.count()}"
    subject = Subject(number, False, "Totals", "They are cut off.", "eve", [])
    trigger = replace(Trigger(key, "comment", subject, User(f"eve{sender}", sender), timezone.now()), **fields)
    about = {"repository": repository, "number": number, "tenant_id": repository.tenant_id}
    delivery = repository.instance.deliveries.create(key=key, **about)
    judge(delivery, repository, trigger, refusal)
    return delivery


@pytest.mark.parametrize("action", ["pause", "resume", "disable", "retry", "reject"])
def test_a_control_that_changes_nothing_says_so_at_every_door_and_is_not_audited(api, console, repository, action):
    Repository.objects.update(status="paused" if action == "resume" else "active")
    tasks = {"retry": offline.task(repository, state="failed"), "reject": held_change(repository)}
    target, admin = tasks.get(action, repository), api("admin")
    path = f"{'tasks' if action in tasks else 'repositories'}/{target.pk}/{action}"

    first, second = act(admin, path, "one"), act(admin, path, "two")
    said = gitea(action, target.pk if action in tasks else target.name, "--reason", "Again.")
    page = console.post(page_of(target), {"control": action, "key": "k", "reason": "Again."}, follow=True)

    assert [(each.status_code, each.json()["changed"]) for each in (first, second)] == [(200, True), (200, False)]
    message = second.json()["message"]
    assert message.startswith("Nothing was changed.") and message in said and message in page.text
    assert audited(action) == 1


def test_a_list_counts_only_what_it_changed(console, repository):
    tasks = [offline.task(repository, state=state) for state in ("queued", "queued", "cancelled")]
    chosen = {"action": "cancel", "_selected_action": [task.pk for task in tasks], "reason": "Tidying.", "key": "k"}

    page = console.post("/admin/gitea_agent/task/", chosen, follow=True).text

    assert "Cancel: 2 done." in page and f"Task {tasks[2].pk} is already cancelled." in page
    assert audited("cancel") == 2


@pytest.mark.parametrize(
    ("obstacle", "code"),
    [
        ({"daily_tasks": 1}, "budget_repository_daily"),
        ({"status": "disabled"}, "repository_disabled"),
        ({"ways": []}, "way_off"),
    ],
)
def test_a_refused_admit_leaves_the_request_held(api, console, repository, obstacle, code):
    offline.task(repository, 2)
    request, admin = held_request(repository), api("admin")
    Repository.objects.update(**obstacle)

    refused = act(admin, f"deliveries/{request.pk}/admit")
    page = console.post(page_of(request), {"control": "admit", "key": "k", "reason": "Known."})

    assert (refused.status_code, refused.json()["errorCode"]) == (409, code)
    assert page.context["refusal"] and page.context["offered"] == ["admit", "dismiss"]
    assert "They are cut off." in page.text and "They are cut off." in console.get("/admin/").text
    assert (audited("admit"), len(notices())) == (0, 1)
    assert ("limit of tasks a day" in page.text) == ("daily_tasks" in obstacle)
    repository.save()
    assert act(admin, f"deliveries/{request.pk}/admit").json()["newTaskId"] == Task.objects.get(number=1).pk


def test_the_asker_is_told_once_that_it_waits_and_once_that_it_was_turned_down(api, repository):
    admin = api("admin")
    for request in [held_request(repository, text="@ccweb-bot ping @everyone") for _ in range(3)]:
        assert act(admin, f"deliveries/{request.pk}/dismiss", request.key).json()["state"] == "rejected"

    waits, turned_down = notices()
    assert "`eve2` waits for an admin" in waits and "`eve2` was turned down" in turned_down
    assert "@" not in waits + turned_down


def test_an_asker_whom_a_later_webhook_shows_to_be_an_outsider_does_not_wait_for_ever(repository):
    held_request(repository, refusal=Delivery.Reason.NOT_A_WRITER)
    assert notices() == []
    polled = held_request(repository)
    held_request(repository, key=polled.trigger_key, refusal=Delivery.Reason.NOT_A_WRITER)
    assert "turned down" in notices()[1]


def test_outsiders_cannot_make_the_bot_spam(repository):
    for number in range(1, held.MOST_FOR_AN_ASKER + 3):
        held_request(repository, number)
    assert len(notices()) == held.MOST_FOR_AN_ASKER
    for sender in range(10, 10 + held.MOST_FOR_ALL):
        held_request(repository, sender=sender)
    assert len(notices()) == held.MOST_FOR_ALL

    Effect.objects.update(created_at=timezone.now() - held.PERIOD)
    held_request(repository)
    assert len(notices()) == held.MOST_FOR_ALL + 1


def test_a_task_tells_what_became_of_its_change(api, console, repository):
    def answered(**fields):
        return offline.task(repository, state="succeeded", **fields)

    def released(state, push=None):
        task = with_push(answered(), "released")
        release = offline.task(repository, state=state, follows=task, sequel="release")
        return (with_push(release, push) if push else release).follows

    Repository.objects.update(hourly_runs=100)
    cases = [
        (answered(), None, "succeeded"),
        (with_push(answered(), "confirmed"), "pushed", "succeeded"),
        (held_change(repository, notes=["It touches `ci.yml`."]), "held", "change held"),
        (with_push(answered(), "refused"), "unpushed", "change not pushed"),
        (answered(commit="c0ffee", diff="+x"), "unpushed", "change not pushed"),
        (released("queued"), "released", "change released"),
        (released("succeeded"), "unpushed", "change not pushed"),
        (released("succeeded", "confirmed"), "pushed", "succeeded"),
    ]
    rest = {row["id"]: row for row in api("admin").get("/api/v1/gitea/tasks/").json()["results"]}
    rows = console.get("/admin/gitea_agent/task/").text.split("<tr")
    for task, change, label in cases:
        assert (rest[task.pk]["state"], rest[task.pk]["change"]) == ("succeeded", change)
        [row] = [each for each in rows if f"/task/{task.pk}/change/" in each]
        assert f">{label}<" in row and ("c-good" in row) == (label == "succeeded")

    task = cases[2][0]
    page = console.get(page_of(task)).text
    assert 'c-wary">change held<' in page and "It touches `ci.yml`." in page
    assert "It touches `ci.yml`." in gitea("report", task.pk) and "release or reject" in gitea("tasks")


def test_retrying_a_cancelled_release_releases_again(api, hook, repository):
    task, admin = held_change(repository), api("admin")
    first = act(admin, f"tasks/{task.pk}/release", "1").json()["newTaskId"]
    act(admin, f"tasks/{first}/cancel", "2")

    assert hook.comment("@ccweb-bot retry")["taskId"] is None and "only an admin" in notices()[-1]
    again, twice = (act(admin, f"tasks/{first}/retry", key).json() for key in "34")

    second = Task.objects.get(pk=again["newTaskId"])
    assert (second.sequel, second.follows, second.commit) == ("release", task, "c0ffee")
    assert (twice["changed"], twice["newTaskId"], Task.objects.count()) == (False, second.pk, 3)


def test_a_rejected_change_is_never_pushed_and_the_issue_is_told(api, console, repository):
    task, admin = held_change(repository), api("admin")
    release = act(admin, f"tasks/{task.pk}/release", "1").json()["newTaskId"]
    act(admin, f"tasks/{release}/cancel", "2")

    assert "is rejected" in gitea("reject", task.pk, "--reason", "It leaks a secret.")

    [notice] = notices()
    assert "rejected the held change" in notice and "leaks" not in notice
    for path in (f"tasks/{task.pk}/release", f"tasks/{release}/retry"):
        assert act(admin, path, path).json()["errorCode"] == "nothing_held"
    assert "held push" not in console.get("/admin/").text
    assert admin.get(f"/api/v1/gitea/tasks/{task.pk}/").json()["change"] == "rejected"


def test_whoever_may_ask_can_reject_a_held_change_by_a_comment(hook, console, repository):
    task, elsewhere = held_change(repository), held_change(repository, number=2)
    outsider = offline.captured("issue-comment-mention")[1]["repository"] | {"permissions": {"push": False}}

    assert hook.comment("@ccweb-bot reject", repository=outsider)["reason"] == "not_a_writer"
    first, second = hook.comment("@ccweb-bot 拒绝"), hook.comment("@ccweb-bot reject")

    assert (first["outcome"], first["taskId"], second["outcome"]) == ("accepted", task.pk, "rejected")
    assert [each.effects.get(kind="push").state for each in (task, elsewhere)] == ["rejected", "held"]
    told, refused = notices()
    assert "`alice` rejected the held change" in told and "nothing to reject" in refused
    assert AuditEvent.objects.get(action="control.reject").actor == "gitea:alice"
    page = console.get(page_of(task)).text
    assert told in page and "alice on Gitea" in page


def test_a_removed_sessions_change_is_erased_once_it_is_rejected(api, repository):
    removed, kept = held_change(repository), held_change(repository, number=2)
    removed.turns.create(kind="main", thread_id="thread")
    thread_removed.send(None, thread_id="thread", by=caller_for_operator(repository.tenant))
    assert Task.objects.get(pk=removed.pk).diff == "+x"

    admin = api("admin")
    for task in (removed, kept):
        act(admin, f"tasks/{task.pk}/reject", f"key{task.pk}")

    assert list(Task.objects.order_by("pk").values_list("diff", flat=True)) == ["", "+x"]


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("en", ["`retry_wait` (waiting to retry)", "Samovar had an internal error.", "`succeeded` (change held)"]),
        ("zh", ["Samovar 内部出错。", "改动已暂扣"]),
    ],
)
def test_the_status_comment_has_words_beside_its_codes(hook, repository, language, said):
    Repository.objects.update(language=language)
    held_change(repository)
    offline.task(repository, state="retry_wait", error_code="internal_error")

    hook.comment("@ccweb-bot status")

    assert [each for each in said if each not in notices()[0]] == []


def test_a_held_request_ends_when_its_issue_is_closed(hook, console, repository):
    payload = offline.captured("issue-opened-mention")[1]
    payload["issue"] |= {"number": 1, "closed_at": None}
    later = timezone.now() + timedelta(minutes=1)
    requests = [held_request(repository), held_request(repository, 2), held_request(repository, at=later)]

    hook.send("issues", payload | {"action": "closed"})

    assert [Delivery.objects.get(pk=each.pk).outcome for each in requests] == ["ignored", "held", "held"]
    assert "closed while this request waited" in console.get(page_of(requests[0])).text


def test_the_page_of_a_task_without_a_reply_has_its_final_comment(api, console, repository):
    task = offline.task(repository)
    act(api("admin"), f"tasks/{task.pk}/cancel")
    page = console.get(page_of(task)).text
    assert escape(task.effects.get(kind="ending").body) in page and "not yet on Gitea" in page


def test_closing_the_issue_takes_its_held_change_off_the_home_page(hook, console, repository):
    def listed():
        return [each["kind"] for each in console.get("/api/v1/overview/").json()["needs"]].count("held push")

    payload = offline.captured("issue-opened-mention")[1]
    payload["issue"] |= {"number": 1, "closed_at": None}
    held_change(repository)
    held_change(repository, number=2)
    held_change(repository, requested_at=timezone.now() + timedelta(minutes=1))
    assert listed() == 3

    hook.send("issues", payload | {"action": "closed"})
    assert listed() == 2
    repository.pulls.create(tenant=repository.tenant, number=2, outcome="closed")
    assert listed() == 1


def test_an_admin_elsewhere_is_refused_the_lists_of_a_tenant_where_they_are_a_member(console, member):
    member("ann", role="member", tenant="other")
    for path in ("core/membership", "gitea_agent/task", "core/auditevent"):
        assert [console.get(f"/admin/t/{slug}/{path}/").status_code for slug in ("default", "other")] == [200, 403]


def test_the_console_asks_before_a_removal_and_before_the_last_admin_goes(console, member):
    def post(user, **fields):
        return console.post(f"/admin/core/membership/{user.memberships.get().pk}/change/", fields)

    ann, wei = member("ann", role="admin"), member("wei", role="admin")
    assert "wei will lose access" in post(wei, remove="").text
    assert post(wei, role="member").status_code == 302
    assert "ann is the last admin" in post(ann, role="member").text and ann.memberships.get().role == "admin"
    post(ann, role="member", confirmed="yes")
    assert ann.memberships.get().role == "member"
