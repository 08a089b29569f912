import io
import json
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from capabilities.models import Approval
from gitea_agent.models import Effect, Instance, Repository, Task, TenantBudget, Turn
from gitea_agent.queue import approvals, budgets
from gitea_agent.queue.claims import claim
from gitea_agent.queue.transitions import ANSWERED, move
from gitea_agent.run import attachments
from gitea_agent.states import State
from gitea_agent.tasks import sweep
from gitea_agent.tests import offline
from gitea_agent.workspace import folders
from samovar.core.models import AuditEvent, Worker

pytestmark = pytest.mark.offline


def act(client, path, key="key", **fields):
    return client.post(f"/api/v1/gitea/{path}/", {"reason": "Because.", "idempotencyKey": key, **fields})


def gitea(*arguments):
    output = io.StringIO()
    call_command("gitea", *map(str, arguments), stdout=output, stderr=output)
    return output.getvalue()


def test_a_control_needs_an_admin_of_the_tenant_a_reason_and_a_key(api, repository):
    """SEC-02"""
    path, admin = f"tasks/{offline.task(repository).pk}/cancel", api("admin")

    assert act(api("capability:*", "memory:read"), path).status_code == 403
    assert act(api("admin", tenant="other"), path).status_code == 404
    assert list(act(admin, path, reason=" ").json()["fields"]) == ["reason"]
    assert list(act(admin, path, key="").json()["fields"]) == ["idempotencyKey"]
    assert Task.objects.get().state == "queued"

    done = admin.post(f"/api/v1/gitea/{path}/", {"reason": "Because."}, headers={"Idempotency-Key": "key"})
    assert done.json().items() >= {"ok": True, "state": "cancelled", "newTaskId": None, "changed": True}.items()
    assert AuditEvent.objects.get(action="control.cancel").reason == "Because."


@pytest.mark.parametrize(("action", "state"), [("cancel", "queued"), ("abort", "running")])
def test_stopping_twice_is_stopping_once(api, repository, action, state):
    path, admin = f"tasks/{offline.task(repository, state=state).pk}/{action}", api("admin")

    answers = [act(admin, path, key).json() for key in ("one", "one", "two")]

    assert answers[1] == answers[0] and answers[0]["changed"]
    assert answers[2] == answers[0] | {"changed": False, "message": answers[2]["message"]}
    assert AuditEvent.objects.filter(action=f"control.{action}").count() == 1
    assert AuditEvent.objects.filter(action=f"task.{answers[0]['state']}").count() == 1


def test_a_key_stands_for_one_request(api, repository):
    admin = api("admin")
    act(admin, f"repositories/{repository.pk}/pause", "one")
    act(admin, f"repositories/{repository.pk}/resume", "two")

    assert act(admin, f"repositories/{repository.pk}/pause", "one").json()["state"] == "active"
    assert act(admin, f"repositories/{repository.pk}/disable", "one").json()["errorCode"] == "idempotency_conflict"


@pytest.mark.parametrize(
    ("action", "state"),
    [
        ("cancel", "running"),
        ("abort", "verifying_reply"),
        ("retry", "succeeded"),
        ("unblock", "queued"),
        ("release", "failed"),
        ("reject", "succeeded"),
    ],
)
def test_a_control_that_does_not_apply_says_so(api, repository, action, state):
    response = act(api("admin"), f"tasks/{offline.task(repository, state=state).pk}/{action}")
    assert (response.status_code, Task.objects.get().state) == (409, state)


def test_a_retry_is_one_new_task_in_the_same_conversation(api, repository):
    failed, admin = offline.task(repository, state="failed"), api("admin")

    [new_id] = {act(admin, f"tasks/{failed.pk}/retry", key).json()["newTaskId"] for key in ("one", "one", "two")}

    retry = claim()
    assert (retry.pk, retry.conversation, retry.trigger) == (new_id, failed.conversation, failed.trigger)


def test_pause_stops_claims_and_disable_cancels_but_neither_ends_a_running_task(hook, repository):
    offline.task(repository, 1, state="running")
    Repository.objects.update(parallel=2)
    gitea("pause", "ACME/widget", "--reason", "Release day.")

    waiting = hook.comment("@ccweb-bot go", number=2)
    assert (waiting["outcome"], claim()) == ("accepted", None)
    assert "The repository is paused." in gitea("tasks")

    gitea("disable", "acme/widget", "--reason", "For good.")
    assert list(Task.objects.order_by("pk").values_list("state", flat=True)) == ["running", "cancelled"]
    assert hook.comment("@ccweb-bot go")["reason"] == "repository_disabled"
    assert "The repository is disabled." in gitea("deliveries", "--repo", "acme/widget")


def test_commands_from_the_thread(hook, repository):
    def answer():
        return Effect.objects.exclude(kind="receipt").last().body

    repository.language = "en"
    repository.save()
    hook.comment("@ccweb-bot status")
    assert "no task here yet" in answer()
    running, queued = offline.task(repository, state="running"), offline.task(repository)

    hook.comment("@ccweb-bot retry")
    assert "nothing to retry" in answer()
    hook.comment("@ccweb-bot stop", comment_id=7)
    hook.comment("@ccweb-bot status")
    assert f"| {queued.pk} | `cancelled` |" in answer() and f"| {running.pk} | `aborting` |" in answer()

    retry = Task.objects.get(pk=hook.comment("@ccweb-bot retry")["taskId"])
    assert hook.comment("@ccweb-bot stop", comment_id=7)["outcome"] == "duplicate"
    assert (retry.follows, Task.objects.get(pk=retry.pk).state) == (queued, "queued")


@pytest.mark.parametrize("how", ["stop", "close", "abort"])
def test_stopped_work_asks_for_no_approval_and_has_no_sequel(hook, repository, tenant, how):
    waiting = {"state": "aborted"} if how == "abort" else {"state": "waiting_user", "error_code": approvals.NEEDED}
    task, now = offline.task(repository, **waiting), timezone.now()
    Approval.objects.create(tenant=tenant, task_id=task.pk, created_at=now, expires_at=now + timedelta(days=1))

    if how == "stop":
        hook.comment("@ccweb-bot stop")
    elif how == "close":
        hook.send("issues", {**offline.captured("issue-opened-mention")[1], "action": "closed"})
    sweep()

    assert (Approval.objects.get().state, Task.objects.count()) == ("rejected", 1)


def test_a_stop_reaches_what_was_asked_before_it_in_whichever_order_they_arrive(hook):
    def said(text, minutes_ago):
        return hook.comment(f"@ccweb-bot {text}", at=timezone.now() - timedelta(minutes=minutes_ago))

    earlier, later = said("the first", 4), said("the third", 1)
    said("stop", 2)
    straggler = said("the second", 3)

    assert [Task.objects.get(pk=each["taskId"]).state for each in (earlier, later)] == ["cancelled", "queued"]
    assert (straggler["reason"], straggler["taskId"]) == ("stopped", None)


def test_a_stop_from_before_a_restore_is_obeyed_and_not_answered_again(hook):
    def said(text, minutes_ago):
        return hook.comment(f"@ccweb-bot {text}", at=timezone.now() - timedelta(minutes=minutes_ago))

    said("in the backup", 4)
    Instance.objects.update(restored_at=timezone.now())
    said("stop", 3)
    assert Task.objects.get().state == "cancelled"

    effects = Effect.objects.count()
    said("stop", 2)
    said("status", 1)
    assert Effect.objects.count() == effects


def test_a_loop_of_commands_ends_with_one_comment(hook):
    for _ in range(budgets.HOURLY_COMMANDS + 3):
        hook.comment("@ccweb-bot status")

    *answers, last = Effect.objects.all()
    assert len(answers) == budgets.HOURLY_COMMANDS and "budget_commands" in last.body


def test_a_release_waits_for_the_machine_with_the_change_and_can_be_given_again(api, repository):
    task, admin = offline.task(repository, state="succeeded", commit="c0ffee", commit_host="first"), api("admin")
    task.effects.create(repository=repository, number=1, key="push", kind="push", state="held")
    Worker.objects.create(host="first", queue="turns", seen_at=timezone.now())

    release = act(admin, f"tasks/{task.pk}/release").json()["newTaskId"]
    assert claim() is None
    Worker.objects.all().delete()
    move(claim(), "failed", error_code="work_lost")

    assert act(admin, f"tasks/{task.pk}/release", "again").json()["newTaskId"] > release


def test_an_outsider_cannot_stop_a_task(hook, repository):
    offline.task(repository)
    outsider = {"id": 1, "owner": "acme", "name": "widget", "permissions": {"push": False}}

    assert hook.comment("@ccweb-bot stop", repository=outsider)["reason"] == "not_a_writer"
    assert Task.objects.get().state == "queued"


def test_a_loop_between_two_bots_ends_with_one_comment(hook):
    Repository.objects.update(hourly_runs=3)

    reasons = [hook.comment("@ccweb-bot again")["reason"] for _ in range(6)]

    assert reasons == ["", "", "", "over_budget", "over_budget", "over_budget"]
    assert "`budget_hourly_runs`" in Effect.objects.get(kind="notice").body
    assert hook.comment("@ccweb-bot elsewhere", number=2)["reason"] == ""
    Task.objects.update(created_at=timezone.now() - timedelta(hours=1))
    assert hook.comment("@ccweb-bot again")["reason"] == ""


@pytest.mark.parametrize("cap", ["daily_tasks=1", "daily_tokens=500"])
@pytest.mark.parametrize("command", [["set", "acme/widget"], ["budget"]], ids=["repository", "tenant"])
def test_daily_caps(hook, repository, command, cap):
    gitea(*command, cap)
    Turn.objects.create(task=offline.task(repository), kind="main", tokens=500)

    assert [hook.comment("@ccweb-bot go", number=2)["reason"] for _ in range(2)] == ["over_budget"] * 2
    whose = "tenant" if command == ["budget"] else "repository"
    assert f"`budget_{whose}_daily`" in Effect.objects.get(kind="notice").body

    yesterday = timezone.now() - timedelta(days=1)
    Task.objects.update(created_at=yesterday)
    Turn.objects.update(started_at=yesterday)
    assert hook.comment("@ccweb-bot go", number=2)["outcome"] == "accepted"


@pytest.mark.parametrize("change", [{"setupCommand": "id"}, {"readablePaths": ["/opt"]}, {"domains": ["example.org"]}])
def test_only_the_operator_sets_commands_paths_and_domains(api, repository, change):
    """SEC-02"""
    path = f"/api/v1/gitea/repositories/{repository.pk}/"

    assert api("admin").patch(path, change).status_code == 403
    assert change.items() <= api("operator").patch(path, change).json().items()


def test_an_admin_can_neither_connect_a_server_nor_raise_the_tenants_budget(api, repository):
    admin = api("admin")
    connect = {"url": "http://gitea.invalid", "repositories": ["a/b"]}

    assert admin.post("/api/v1/gitea/repositories/connect/", connect).status_code == 403
    assert admin.patch("/api/v1/gitea/repositories/budget/", {"dailyTasks": 9}).status_code == 403
    assert not TenantBudget.objects.exists()


def test_settings_are_typed_as_people_type_them(repository):
    typed = ["Allowed-Users=ann, bob", "writers_allowed=No", "task_tokens=5000", "environment=A=1,2", "environment=B="]
    gitea("set", "acme/widget", *typed)
    shown = json.loads(gitea("set", "acme/widget", "task_tokens=", "--json"))

    assert (shown["allowedUsers"], shown["writersAllowed"], shown["taskTokens"]) == (["ann", "bob"], False, None)
    assert shown["environment"] == ["A=1,2", "B="]


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ("colour=red", "The names: profile"),
        ("parallel=many", "parallel is not valid"),
        ("parallel=", "parallel is not valid"),
        ("ways=telepathy", "not one of"),
        ("domains=https://pypi.org", "Leave out the scheme"),
        ("readable_paths=/", "Samovar's home"),
        ("profile=nobody", "no profile"),
    ],
)
def test_a_bad_setting_is_named(repository, pair, cause):
    with pytest.raises(CommandError, match=cause):
        gitea("set", "acme/widget", pair)


def test_no_name_from_outside_leaves_its_folder(tmp_path):
    """SEC-02"""
    (tmp_path / "link").symlink_to("/etc")

    assert folders.inside(tmp_path, "a/b") == tmp_path / "a" / "b"
    assert [folders.inside(tmp_path, name) for name in ("../x", "/etc/x", "a/../../x", "link/x", "link", "")] == [
        None
    ] * 6
    assert (
        attachments.file_name(attachments.Asset(7, "../../.git/hooks/post-commit", 1, ""))
        == "7-.._.._.git_hooks_post-commit"
    )


def test_a_retry_and_a_stop_count_in_the_order_in_which_they_were_said(hook):
    def said(text, minutes_ago):
        return hook.comment(f"@ccweb-bot {text}", at=timezone.now() - timedelta(minutes=minutes_ago))

    said("fix it", 9)
    said("stop", 5)
    assert said("retry", 6)["reason"] == "stopped"
    retry = Task.objects.filter(pk=said("retry", 2)["taskId"])
    said("stop", 3)
    assert retry.get().state == "queued"
    said("stop", 1)
    assert retry.get().state == "cancelled"


def test_a_release_that_ended_after_the_backup_is_not_offered_again(api, repository):
    task = offline.task(repository, state="succeeded", commit="c0ffee")
    push = task.effects.create(repository=repository, number=1, key="push", kind="push", state="held")
    release = Task.objects.get(pk=act(api("admin"), f"tasks/{task.pk}/release").json()["newTaskId"])

    move(release, State.CANCELLED, reason=ANSWERED)

    push.refresh_from_db()
    assert push.state == "released"


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["set", "acme/widget", "hourly_runs=3"], "budget_hourly_runs"),
        (["set", "acme/widget", "daily_tasks=3"], "budget_repository_daily"),
        (["budget", "daily_tasks=3"], "budget_tenant_daily"),
    ],
)
def test_no_door_starts_a_task_past_a_budget(api, hook, repository, tenant, command, code):
    held, now = offline.task(repository, state="succeeded"), timezone.now()
    held.effects.create(repository=repository, number=1, key="push", kind="push", state="held")
    waiting = offline.task(repository, state="waiting_user", error_code=approvals.NEEDED)
    Approval.objects.create(tenant=tenant, task_id=waiting.pk, state="rejected", created_at=now, expires_at=now)
    failed = offline.task(repository, state="failed")
    gitea(*command)

    for path in (f"tasks/{failed.pk}/retry", f"tasks/{held.pk}/release"):
        refused = act(api("admin"), path, key=path)
        assert refused.status_code == 409 and code in refused.text
    with pytest.raises(CommandError, match="raise"):
        gitea("retry", failed.pk, "--reason", "Once more.")
    hook.comment("@ccweb-bot retry")
    approvals.resume_decided()
    assert (Task.objects.count(), held.effects.get(kind="push").state) == (3, "held")

    Task.objects.update(created_at=now - timedelta(days=1))
    approvals.resume_decided()
    assert waiting.sequels.count() == 1


@pytest.mark.parametrize(
    ("actions", "status"),
    [
        ("disable pause", "disabled"),
        ("disable pause resume", "disabled"),
        ("disable resume", "active"),
        ("disable pause resume resume", "active"),
        ("pause disable resume", "active"),
    ],
)
def test_ending_a_pause_does_not_switch_a_disabled_repository_on(repository, actions, status):
    for action in actions.split():
        gitea(action, "acme/widget", "--reason", "Because.")

    assert Repository.objects.get().status == status


def test_a_task_is_claimed_only_while_there_is_memory_for_it(tenant, settings):
    for number in range(40):
        offline.task(offline.repository(tenant, f"widget{number}", number + 1))
    Worker.objects.create(host=settings.HOST_ID, queue="turns", seen_at=timezone.now())

    settings.TURN_MEMORY_MB = 10**9
    assert claim() and not claim()
    assert "free memory" in gitea("tasks")

    settings.TURN_MEMORY_MB = 1
    assert len(list(iter(claim, None))) == 39
