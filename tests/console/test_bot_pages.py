"""The home page, and the pages of tasks, deliveries and repositories."""

import re

import pytest

from gitea_agent import controls
from gitea_agent.admin.controls import WORDING
from gitea_agent.models import Delivery, Step, Task, TenantBudget
from gitea_agent.queue.transitions import move
from gitea_agent.states import State
from samovar.core.models import AuditEvent, Tenant
from tests.console.forms import form_of


def page_of(row):
    return f"/admin/gitea_agent/{row._meta.model_name}/{row.pk}/change/"


def listed(client, model, **query):
    return list(client.get(f"/admin/gitea_agent/{model}/", query).context["cl"].result_list)


def test_a_new_home_is_a_checklist_that_runs_no_check(as_root, monkeypatch):
    monkeypatch.setattr("subprocess.Popen", None)
    home = as_root.get("/admin/")
    steps = {step.check: step.done for step in home.context["steps"]}
    assert steps == dict.fromkeys(["sessions", "mcp", "model", "gitea", "deliveries", "reply"], False)
    assert re.search("No delivery yet.*ALLOWED_HOST_LIST", home.text)
    assert "ALLOWED_HOST_LIST" not in as_root.post("/admin/", {"fold": ""}, follow=True).text


def test_home_tells_what_needs_a_person_until_someone_has_seen_to_it(world, as_admin):
    def needs():
        return sorted(need["kind"] for need in as_admin.get("/api/v1/overview/").json()["needs"])

    assert needs() == ["approval", "failed", "held push", "held request", "waiting for a person", "workspace blocked"]
    running = as_admin.get("/admin/").context["activities"]
    assert [each.label for each in running] == ["running", "queued", "waiting to retry"]

    controls.control("retry", world.tasks["failed"], by=world.by, reason="Again.", key="1")
    controls.control("dismiss", world.held, by=world.by, reason="No.", key="2")
    assert needs() == ["approval", "held push", "waiting for a person", "workspace blocked"]


def test_home_leads_to_the_needs_for_which_it_has_no_room(world, as_admin):
    move(world.tasks["running"], State.FAILED)
    for _ in range(3):
        world.task(State.FAILED)
    assert as_admin.get("/admin/").context["more"] == []
    world.task(State.FAILED)
    home = as_admin.get("/admin/")
    [more] = home.context["more"]
    assert more.label == "failed" and f'href="{more.url}"' in home.text
    assert len(as_admin.get(more.url).context["cl"].result_list) == 6


def test_the_charts_sum_the_tasks_of_this_tenant(world, furnish, as_admin):
    furnish("other", mark="other").add_history()
    move(world.tasks["queued"], State.CANCELLED)
    ended = Task.objects.filter(tenant=world.tenant).exclude(finished_at=None)

    charts = as_admin.get("/api/v1/overview/").json()["charts"]

    sums = {chart["key"]: [sum(series["byDay"].values()) for series in chart["series"]] for chart in charts}
    answered = ended.get(state=State.SUCCEEDED)
    assert sums == {
        "tasks": [4],
        "outcomes": [1, 1, 2],
        "replies": [pytest.approx((answered.finished_at - answered.created_at).total_seconds())],
        "tokens": [sum(task.tokens for task in ended)],
        "unpriced": [sum(task.tokens > 0 for task in ended)],
        "calls": [0, 0, 1],
    }


def test_every_control_is_a_button_with_its_reason_prefilled_and_acts_once(world, as_admin):
    tasks, other_held = world.tasks, world.delivery("held", waiting=world.held.waiting)
    tasks["waiting_user"].effects.create(repository=world.repository, number=1, key="other", kind="push", state="held")
    targets = {
        "reject": tasks["waiting_user"],
        "cancel": tasks["queued"],
        "abort": tasks["running"],
        "retry": tasks["failed"],
        "unblock": tasks["blocked_workspace"],
        "release": tasks["succeeded"],
        "admit": world.held,
        "dismiss": other_held,
        **dict.fromkeys(["pause", "resume", "disable"], world.repository),
    }
    assert targets.keys() == controls.DESCRIPTIONS.keys()
    for action, target in targets.items():
        page = as_admin.get(page_of(target))
        [button] = [each for each in page.context["buttons"] if each["action"] == action]
        assert f'name="reason" value="{WORDING[action].reason}"' in page.text
        for _twice in range(2):
            pressed = {"control": action, "key": button["key"], "reason": str(button["reason"])}
            assert as_admin.post(page_of(target), pressed).status_code == 302
        event = AuditEvent.objects.get(action=f"control.{action}")
        assert (event.actor, event.reason) == ("user:ann", WORDING[action].reason)


def test_a_control_that_cannot_be_done_says_why(world, as_admin):
    def press(control, reason):
        return as_admin.post(page_of(world.tasks["failed"]), {"control": control, "key": "k", "reason": reason}).text

    assert "Reason: This field is required." in press("retry", " ")
    assert "Only a task that is waiting can be cancelled" in press("cancel", "Late.")
    assert "no such thing to act on" in press("explode", "Why not.")
    assert not AuditEvent.objects.filter(action__startswith="control.").exists()


def test_a_list_action_asks_for_a_reason_and_reports_each_refusal(world, as_admin):
    chosen = {"action": "cancel", "_selected_action": [world.tasks[state].pk for state in ("queued", "failed")]}
    form = as_admin.post("/admin/gitea_agent/task/", {**chosen, "index": 0}).context["form"]
    assert not Task.objects.filter(state=State.CANCELLED).exists()

    confirmed = {**chosen, "reason": "Tidying.", "key": form["key"].value()}
    page = as_admin.post("/admin/gitea_agent/task/", confirmed, follow=True)

    assert "Cancel: 1 done." in page.text and "has the state “failed”" in page.text
    assert Task.objects.get(state=State.CANCELLED) == world.tasks["queued"]


def test_a_list_action_acts_in_the_tenant_that_the_list_showed(world, as_root):
    Tenant.objects.create(slug="other")
    assert 'form="changelist-form" name="_tenant" value="default"' in as_root.get("/admin/gitea_agent/task/").text
    as_root.post("/admin/tenant/", {"tenant": "other"})  # in another tab
    chosen = {"action": "cancel", "_selected_action": [world.tasks["queued"].pk]}

    asking = as_root.post("/admin/gitea_agent/task/", {**chosen, "index": 0, "_tenant": "default"})
    as_root.post("/admin/gitea_agent/task/", form_of(asking, "reason"))

    assert Task.objects.get(state=State.CANCELLED) == world.tasks["queued"]


def test_a_tasks_page_explains_it(world, as_admin):
    def text(state, **query):
        return as_admin.get(page_of(world.tasks[state]), query).text

    done = world.tasks["succeeded"]
    for expected in (done.url, done.pull_request_url, "pytest -q", "+    return round", f"{done.tokens:,}", "Receipt"):
        assert expected in text("succeeded")
    assert f"It waits for task {world.tasks['running'].pk}." in text("queued")
    assert "429 Too Many Requests" in text("failed")
    assert 'id="live"' in text("running") and 'id="live"' not in text("failed")
    last = Step.objects.filter(turn__task=world.tasks["running"]).last()
    assert "42 passed" in text("running", after=last.pk - 1) and "41 passed" not in text("running", after=last.pk - 1)


def test_an_issue_is_found_however_it_is_written(world, as_admin):
    task = world.tasks["failed"]
    # A bare number also finds the task with that id, and the ids go on from those of earlier tests.
    task.number = Task.objects.latest("pk").pk + 100
    task.save(update_fields=["number"])
    Delivery.objects.filter(task=task).update(number=task.number)
    for term in (task.number, f" #{task.number}", task.resource.upper(), f"{task.url}#issuecomment-7"):
        assert listed(as_admin, "task", q=term) == [task], term
        assert [each.task for each in listed(as_admin, "delivery", q=term)] == [task], term
    assert listed(as_admin, "task", q="PAYMENT") == listed(as_admin, "task", state__exact="failed") == [task]
    assert listed(as_admin, "task", q=f"other/repo#{task.number}") == []


def test_deliveries_say_why_the_bot_kept_silent(world, as_admin):
    assert "only in a quote" in as_admin.get("/admin/gitea_agent/delivery/", {"q": "@bob"}).text
    assert "outside quotes and code" in as_admin.get(page_of(world.ignored)).text
    assert "ALLOWED_HOST_LIST" in as_admin.get("/admin/gitea_agent/delivery/", {"q": "#777"}).text
    assert listed(as_admin, "delivery", outcome__exact=Delivery.Outcome.HELD) == [world.held]


def settings_of(client, repository):
    form = client.get(page_of(repository)).context["form"]
    return {"save": "", **{field.name: field.value() for field in form if field.value() is not None}}


def test_settings_keep_what_was_typed_and_the_sandbox_is_the_operators(world, root, as_admin):
    repository, client = world.repository, as_admin
    typed = settings_of(client, repository) | {"label": "bot-please", "setup_command": "make\r\nmake test"}

    refused = client.post(page_of(repository), typed | {"allowed_users": "@carol", "parallel": 65})
    assert refused.context["form"].errors.keys() == {"allowed_users", "parallel"}
    assert "Leave out the @" in refused.text and "bot-please" in refused.text

    client.post(page_of(repository), typed | {"allowed_users": "carol, dan\r\n\r\neve"})
    repository.refresh_from_db()
    assert (repository.allowed_users, repository.setup_command) == (["carol", "dan", "eve"], "")
    assert AuditEvent.objects.last().detail == {"settings": ["allowed_users", "label"]}

    client.force_login(root)
    client.post(page_of(repository), typed)
    repository.refresh_from_db()
    assert repository.setup_command == "make\nmake test"


def test_the_operators_forms_name_the_field_at_fault(world, as_root):
    def errors(path, **fields):
        response = as_root.post(f"/admin/gitea_agent/{path}/", fields)
        assert "typed-secret" not in response.text
        errors = response.context["form"].errors
        asked_again = [name for name in errors if "Enter this again" in errors[name][0]]
        assert asked_again == [name for name in fields if fields[name] == "typed-secret"]
        return [name for name in errors if name not in asked_again]

    here = f"http://{world.server.host}"
    connect = {"url": here, "address": here, "token": "typed-secret", "repositories": "acme/shop", "language": "en"}
    assert errors("repository/add", **connect | {"url": "gitea"}) == ["url"]
    assert errors("repository/add", **connect | {"token": ""}) == ["token"]
    assert errors("repository/add", **connect | {"repositories": ""}) == ["repositories"]
    assert errors("repository/add", **connect) == ["url"]  # it answers, but is no Gitea
    assert errors("model", base_url="gateway", key="typed-secret", tools="mcp") == ["base_url"]
    assert errors("budget", daily_tasks=-1) == ["daily_tasks"]
    as_root.post("/admin/gitea_agent/budget/", {"daily_tokens": 5000})
    assert TenantBudget.objects.values_list("daily_tasks", "daily_tokens").get() == (None, 5000)


def test_a_repository_shows_its_schedules_and_a_task_the_one_that_started_it(world, as_admin):
    task = world.tasks["succeeded"]
    Task.objects.filter(pk=task.pk).update(way="schedule", schedule="weekly")
    terms = {"name": "weekly", "cron": "0 3 * * 1", "zone": "UTC", "request": "Tidy up."}
    world.repository.schedules.create(**terms, owner={"login": "olga"}, error_code="schedule_rights_lost")

    assert re.search(r"(?s)weekly.*olga.*may not start tasks", as_admin.get(page_of(world.repository)).text)
    for path in (page_of(task), "/admin/gitea_agent/task/"):
        assert "the schedule weekly" in as_admin.get(path).text

    world.count_tasks_past_midnight()
    TenantBudget.objects.update_or_create(tenant=world.tenant, defaults={"daily_tasks": 1})
    fields = {"repository": world.repository.pk, "text": "Look.", "key": "k"}
    assert "budget" in as_admin.post("/admin/gitea_agent/ask/", fields).context["form"].non_field_errors()[0]
    assert not world.repository.asks.exists()
