from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection

from capabilities import Behavior, Risk, Shape, calls, capability, verdicts
from capabilities.approvals.states import State, move
from capabilities.backup import run_no_call_twice
from capabilities.models import AgentProfile, Approval
from samovar.core.backups.parts import Restored
from samovar.core.errors import Conflict, Forbidden, NotFound
from samovar.core.identity import Binding, Caller, caller_for_token
from samovar.core.management.base import operator_in
from samovar.core.models import AuditEvent
from samovar.core.tokens import create_bound_token, revoke_token


class Deployed(Shape):
    target: str
    client: str


@pytest.fixture
def runs(offer):
    seen = []

    @capability("deploy.run", behavior=Behavior.WRITE, risk=Risk.HIGH)
    def deploy(caller: Caller, target: str) -> Deployed:
        """Deploy."""
        seen.append(target)
        return Deployed(target, caller.client)

    offer(deploy)
    return seen


@pytest.fixture
def asker(mcp, runs):
    return mcp("capability:invoke:deploy.run")


def ask(client, target="production"):
    answer = client.call("deploy.run", target=target)
    assert answer["_meta"]["errorCode"] == "PENDING_APPROVAL"
    assert answer["_meta"]["approvalId"] in answer["content"][0]["text"]
    return Approval.objects.get(uuid=answer["_meta"]["approvalId"])


def status(client, approval):
    return client.call("capability.approval.get", approvalId=str(approval.uuid))["structuredContent"]


def test_a_risky_call_waits_then_runs_once_as_the_asker(asker, runs, operator):
    approval = ask(asker)
    assert (runs, status(asker, approval)["state"]) == ([], "pending")
    assert ask(asker) == approval

    verdicts.approve(approval, by=operator, reason="Go.")
    verdicts.sweep()

    answer = status(asker, approval)
    assert (runs, answer["state"], answer["reason"]) == (["production"], "succeeded", "Go.")
    assert answer["result"]["data"] == {"target": "production", "client": asker.caller.client}
    with pytest.raises(Conflict):
        verdicts.approve(approval, by=operator)
    assert list(AuditEvent.objects.order_by("pk").values_list("action", flat=True))[-5:] == [
        *("approval.requested", "approval.approved", "approval.running", "capability.invoked", "approval.succeeded")
    ]


def test_arguments_and_result_are_stored_encrypted(asker, operator):
    verdicts.approve(ask(asker, "secret-cluster"), by=operator)
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM capabilities_approval")
        assert "secret-cluster" not in str(cursor.fetchall())


def test_a_no_runs_nothing(asker, runs, operator):
    approval = verdicts.reject(ask(asker), by=operator, reason="Not on a Friday.")
    assert (runs, status(asker, approval)["state"]) == ([], "rejected")


def test_a_request_expires(asker, runs, operator, clock):
    approval = ask(asker)
    clock.advance(hours=24)
    with pytest.raises(Conflict, match="expired"):
        verdicts.approve(approval, by=operator)
    assert (runs, status(asker, approval)["state"]) == ([], "expired")
    assert ask(asker) != approval


def test_rights_are_checked_again_after_the_yes(asker, runs, operator):
    approval = ask(asker)
    revoke_token(asker.token.name, by=operator)
    verdicts.approve(approval, by=operator)
    assert (runs, approval.state, approval.outcome.error_code) == ([], "failed", "UNAUTHENTICATED")


def test_a_tool_that_changed_since_is_not_run(asker, runs, operator):
    approval = ask(asker)
    approval.definition_digest = "of an earlier release"
    assert (verdicts.approve(approval, by=operator).state, runs) == ("failed", [])


def test_only_another_admin_of_the_tenant_decides(mcp, runs):
    admin = mcp("admin")
    approval = ask(admin)
    for caller in (admin.caller, mcp("capability:*").caller):
        with pytest.raises(Forbidden):
            verdicts.approve(approval, by=caller)
    with pytest.raises(NotFound):
        verdicts.approve(approval, by=operator_in("other", create=True))
    assert runs == []


def test_nobody_else_reads_the_answer(asker, mcp):
    approval_id = str(ask(asker).uuid)
    assert mcp("capability:*").outcome("capability.approval.get", approvalId=approval_id) == "INVALID_ARGUMENT"


@pytest.fixture
def task(tenant, clock):
    profile = AgentProfile.objects.create(tenant=tenant, name="ops", capabilities=["deploy.run"])

    def start(number, conversation=7):
        binding = Binding(1, conversation, number, profile.pk)
        expiry = clock.now + timedelta(minutes=5)
        token, secret = create_bound_token(
            f"task-{number}", profile.scopes(), tenant_id=tenant.pk, binding=binding, expires_at=expiry
        )
        return token, caller_for_token(secret)

    return start


def test_a_later_task_reads_what_an_ended_one_asked_for(task, runs, operator):
    token, first = task(1)
    approval_id = calls.invoke(first, "deploy.run", {"target": "staging"}).approval_id
    token.delete()
    verdicts.approve(verdicts.find_approval(approval_id, by=operator), by=operator)

    assert Approval.objects.values_list("task_id", "conversation_id", "state").get() == (1, 7, "succeeded")
    read = calls.invoke(task(2)[1], "capability.approval.get", {"approvalId": approval_id})
    assert read.data["result"]["data"]["target"] == "staging"
    assert not calls.invoke(task(3, conversation=8)[1], "capability.approval.get", {"approvalId": approval_id}).ok


def test_a_profile_that_lost_the_tool_does_not_run_it(task, runs, operator):
    approval_id = calls.invoke(task(1)[1], "deploy.run", {"target": "staging"}).approval_id
    AgentProfile.objects.update(capabilities=[])
    assert (verdicts.approve(verdicts.find_approval(approval_id, by=operator), by=operator).state, runs) == (
        "failed",
        [],
    )


def test_the_sweep_starts_a_run_that_its_approver_did_not_live_to_start(asker, runs):
    move(ask(asker), State.PENDING, State.APPROVED)
    verdicts.sweep()
    verdicts.sweep()
    assert runs == ["production"]


@pytest.mark.django_db(transaction=True)
def test_two_approvers_and_a_sweep_at_once_give_one_run(asker, runs, operator):
    def decide(approval_id, name, start):
        try:
            approval = verdicts.find_approval(approval_id, by=operator)
            start.wait()
            if name == "sweep":
                return verdicts.sweep()
            return verdicts.approve(approval, by=replace(operator, client=name)).decided_by
        except Conflict:
            return None
        finally:
            connection.close()

    for round_ in range(5):
        approval, start = ask(asker, f"host-{round_}"), Barrier(3)
        with ThreadPoolExecutor(3) as pool:
            futures = [pool.submit(decide, approval.uuid, name, start) for name in ("ann", "bob", "sweep")]
        approval.refresh_from_db()
        assert [each.result() for each in futures if each.result()] == [approval.decided_by]
    assert runs == [f"host-{round_}" for round_ in range(5)]


def test_no_call_that_was_open_in_a_backup_can_run_after_its_restore(asker, runs, api, clock):
    pending, approved = ask(asker), ask(asker, "staging")
    move(approved, State.PENDING, State.APPROVED)

    run_no_call_twice(Restored("lost", {}, rewound=False, made_at=clock.now))
    assert [status(asker, each)["state"] for each in (pending, approved)] == ["pending", "approved"]

    run_no_call_twice(Restored("lost", {}, rewound=True, made_at=clock.now))
    assert api("admin").post(f"/api/v1/approvals/{pending.uuid}/approve/").status_code == 409
    verdicts.sweep()
    assert ([status(asker, each)["state"] for each in (pending, approved)], runs) == (["interrupted"] * 2, [])
