import json
import re
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from gitea_agent.intake.webhook import LARGEST_BODY
from gitea_agent.models import Delivery, Effect, SeenRight, Task
from gitea_agent.tasks import keep_house
from gitea_agent.tests.offline import FIXTURES, SECRET, TOKEN, captured, fixture
from gitea_agent.triggers import trigger_from
from samovar.core.models import AuditEvent

pytestmark = pytest.mark.offline
HEADERS = {"X-Gitea-Event": "issue_comment", "X-Gitea-Delivery": "one"}


@pytest.fixture
def alice_is_listed(repository):
    """The simplified payloads say nothing of anyone's rights."""
    repository.allowed_users = ["Alice"]
    repository.save()


def rows():
    return {
        model.__name__: model.objects.count()
        for model in [*apps.get_app_config("gitea_agent").get_models(), AuditEvent]
    }


def decision(response):
    return response.json()["outcome"], response.json()["reason"]


def test_a_mention_on_an_issue_is_queued_with_one_receipt(hook, alice_is_listed):
    """WH-01, R-00"""
    case = fixture("valid-issue-comment")

    assert hook.send_fixture(case).status_code == 202

    task = Task.objects.get()
    trigger = trigger_from(task.trigger)
    assert (task.state, task.resource, trigger.comment_id, trigger.text) == (
        "queued",
        "acme/widget#42",
        101,
        "@ccweb-bot 请修复",
    )
    assert trigger.subject.kind == case["expected"]["resourceKind"]
    assert [effect.body for effect in Effect.objects.all()] == ["giteabot: 已收到"]


def test_a_mention_on_a_pull_request_keeps_base_and_head(hook, alice_is_listed):
    """WH-02"""
    case = fixture("valid-pr-comment")
    hook.send_fixture(case)
    hook.replay("pr-comment-mention")

    simple, real = (trigger_from(task.trigger).subject for task in Task.objects.order_by("pk"))
    assert [simple.kind, simple.base.ref, simple.head.ref] == [
        case["expected"][key] for key in ("resourceKind", "base", "head")
    ]
    assert (real.kind, real.number, real.base.ref, real.head.ref) == ("pull_request", 2, "main", "feature")


@pytest.mark.parametrize(
    ("options", "headers", "code"),
    [
        ({"secret": None}, {}, "missing_signature"),
        ({"secret": None}, {"X-Gitea-Signature": ""}, "missing_signature"),
        ({"secret": "another"}, {}, "bad_signature"),
        ({}, {"X-Gitea-Signature": "é" * 64}, "bad_signature"),
    ],
)
def test_without_the_right_signature_nothing_is_written(hook, alice_is_listed, options, headers, code):
    """WH-03"""
    case, before = fixture("valid-issue-comment"), rows()

    response = hook.send_fixture({**case, "headers": case["headers"] | headers}, **options)

    assert (response.status_code, response.json()["errorCode"], rows()) == (401, code, before)


def test_a_body_that_was_changed_after_signing_is_refused(hook):
    """WH-03"""
    capture = fixture("captured/issue-comment-mention")
    signed = {name: value for name, value in capture["headers"].items() if name.startswith("X-")}
    assert hook.post(capture["raw_body"].replace("add()", "sub()").encode(), signed, secret=None).status_code == 401


def test_the_same_delivery_twice_is_one_task(hook, alice_is_listed):
    """WH-04"""
    first = hook.send_fixture(fixture("valid-issue-comment")).json()
    before = rows()
    again = hook.send_fixture(fixture("valid-issue-comment")).json()

    assert (again["outcome"], again["taskId"], rows()) == ("duplicate", first["taskId"], before)


def test_a_replay_has_a_new_id_and_still_runs_once_even_after_deliveries_are_pruned(hook):
    """WH-04"""
    first = hook.replay("issue-comment-mention").json()
    hook.send_fixture(fixture("valid-issue-comment"))
    Delivery.objects.exclude(outcome="accepted").update(outcome="held")
    Delivery.objects.update(created_at=timezone.now() - timedelta(days=31))
    keep_house()
    assert [each.outcome for each in Delivery.objects.all()] == ["held"]

    again = hook.replay("redelivery").json()

    assert (first["outcome"], again["outcome"], again["taskId"]) == ("accepted", "duplicate", first["taskId"])
    assert (Task.objects.count(), Effect.objects.count()) == (1, 1)


@pytest.mark.parametrize(
    "case", [*fixture("ignored-events")["cases"], fixture("bot-self-comment")], ids=lambda c: c["name"]
)
def test_what_is_not_a_request_starts_nothing_and_the_audit_says_why(hook, repository, alice_is_listed, case):
    """WH-05"""
    repository.status = case.get("repositoryStatus", "active")
    repository.save()
    outcome, reason = case["expected"]["outcome"], case["expected"]["reason"]

    assert decision(hook.send_fixture(case)) == (outcome, reason)
    assert AuditEvent.objects.filter(action=f"delivery.{outcome}", error_code=reason).count() == 1
    assert not Task.objects.exists() and not Effect.objects.exists()


@pytest.mark.parametrize(
    ("capture", "expected"),
    [
        ("issue-comment-mention", ("accepted", "")),
        ("form-encoded", ("accepted", "")),
        ("comment-edited", ("accepted", "")),
        ("comment-deleted", ("accepted", "withdrawn")),
        ("bot-own-comment", ("ignored", "own_comment")),
        ("fork-pr-comment", ("rejected", "not_a_writer")),
        # Their `permissions` are not the sender's, so Gitea must be asked first.
        ("issue-opened-mention", ("pending", "")),
        ("issue-assigned", ("pending", "")),
        ("pr-review-inline-only", ("pending", "")),
        ("pr-review-rejected", ("pending", "")),
    ],
)
def test_real_deliveries(hook, capture, expected):
    assert decision(hook.replay(capture)) == expected
    assert Task.objects.exists() == (expected == ("accepted", ""))


def test_a_payload_that_tells_no_rights_starts_nothing_by_itself(hook):
    assert decision(hook.send_fixture(fixture("valid-issue-comment"))) == ("pending", "")
    assert not Task.objects.exists()


def test_the_allow_list_can_add_an_outsider_and_can_be_the_only_way(hook, repository):
    repository.allowed_users, repository.writers_allowed = ["carol"], False
    repository.save()

    assert decision(hook.replay("fork-pr-comment")) == ("accepted", "")
    assert decision(hook.replay("issue-comment-mention")) == ("rejected", "not_listed")


def test_an_edit_counts_once_and_on_the_editors_rights(hook):
    event, payload = captured("comment-edited")
    by_outsider = {**payload, "repository": {**payload["repository"], "permissions": {"push": False}}}
    typo_mended = {**payload, "changes": {"body": {"from": "@ccweb-bot fxi this"}}}

    assert decision(hook.send(event, by_outsider)) == ("rejected", "not_a_writer")
    assert decision(hook.send(event, typo_mended)) == ("ignored", "old_mention")
    assert decision(hook.send(event, payload)) == ("accepted", "")
    assert decision(hook.send(event, payload)) == ("duplicate", "already_seen")


def test_a_way_in_can_be_switched_off(hook, repository):
    repository.ways = ["comment"]
    repository.save()

    assert decision(hook.replay("comment-edited")) == decision(hook.replay("issue-assigned")) == ("ignored", "way_off")


def test_another_repository_under_the_same_name_is_not_served(hook):
    event, payload = captured("issue-comment-mention")
    payload["repository"]["id"] = 99
    assert decision(hook.send(event, payload)) == ("ignored", "unknown_repository")


def test_an_old_delivery_cannot_bring_back_a_right(hook):
    event, payload = captured("issue-comment-mention")
    demoted = {**payload, "repository": {**payload["repository"], "permissions": {"push": False}}}
    hook.send(event, {**demoted, "comment": {**payload["comment"], "id": 9, "created_at": "2026-12-26T08:00:00Z"}})

    hook.replay("issue-comment-mention")

    assert SeenRight.objects.get().may_write is False


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"{", HEADERS, 400, "truncated"),
        (b"[]", HEADERS, 400, "Expected `object`"),
        (b"{}", HEADERS, 400, "lacks a repository"),
        (b'{"action": "\xff"}', HEADERS, 400, "UTF-8"),
        (b'{"issue": {"number": "x"}}', HEADERS, 400, "$.issue.number"),
        (b'{"x": ' + b"[" * 100_000, HEADERS, 400, "nested too deeply"),
        (b"{}", {"X-Gitea-Event": "push"}, 400, "X-Gitea-Delivery"),
        (b" " * (LARGEST_BODY + 1), HEADERS, 413, "4,194,304 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_gets_an_error_that_names_the_cause(hook, body, headers, status, cause):
    response = hook.post(body, headers)

    assert (response.status_code, Delivery.objects.count()) == (status, 0)
    assert cause in response.json()["message"]


JUNK = st.none() | st.booleans() | st.integers() | st.text(max_size=300) | st.lists(st.integers(), max_size=2)


@given(part=st.sampled_from(["issue", "comment", "repository", "sender"]), data=st.data(), junk=JUNK)
def test_no_signed_payload_is_a_server_error(hook, part, data, junk):
    event, payload = captured("issue-comment-mention")
    payload[part][data.draw(st.sampled_from(sorted(payload[part])))] = junk

    assert hook.send(event, payload).status_code in (200, 202, 400)


def test_a_nul_in_a_comment_is_dropped(hook):
    hook.comment("@ccweb-bot fix\0 it")
    assert Task.objects.get().trigger["text"] == "@ccweb-bot fix it"


def test_no_secret_is_in_a_log_the_audit_or_a_fixture(hook, caplog):
    """SEC-01"""
    hook.replay("issue-comment-mention")
    hook.send(*captured("comment-edited"), secret="another")

    written = caplog.text + json.dumps(list(AuditEvent.objects.values()), default=str)
    assert "bad_signature" in written and "请修复" not in written
    assert SECRET not in written and TOKEN not in written
    for file in FIXTURES.rglob("*.json"):
        assert not re.search(r"token [0-9a-f]{40}|smv_|://[^/\"]*:[^/\"]*@", file.read_text("utf-8")), file
