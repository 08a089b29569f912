import os
import time
from contextlib import nullcontext
from datetime import timedelta
from unittest import mock

import pytest
from django.db import IntegrityError, transaction
from django.db.models import Count
from django.utils import timezone
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from gitea_agent import controls
from gitea_agent.codex.session import Thread
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Conversation, Effect, Repository, Task, Turn
from gitea_agent.queue import budgets
from gitea_agent.queue.claims import claim
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.recovery import cancel_in_disabled_repositories, recover_dead_leases
from gitea_agent.queue.transitions import TaskChanged, fail, move
from gitea_agent.run.journal import Journal
from gitea_agent.states import ACTIVE, FINAL, OPEN, TRANSITIONS, State
from gitea_agent.tests import offline
from samovar.core import workers
from samovar.core.errors import Conflict, Unauthenticated
from samovar.core.identity import caller_for_token
from samovar.core.models import AuditEvent, Worker

pytestmark = pytest.mark.offline


def expire_leases():
    Task.objects.exclude(lease=None).update(lease_expires_at=timezone.now() - timedelta(seconds=1))
    watch_for_a_lease()


def watch_for_a_lease():
    recover_dead_leases()
    with mock.patch("gitea_agent.queue.recovery.time", monotonic=lambda: time.monotonic() + 60):
        recover_dead_leases()


@pytest.mark.parametrize(
    "case", offline.fixture("queue-recovery")["cases"], ids=lambda c: f"{c['state']}-{c['restarts']}"
)
def test_after_a_restart(repository, settings, case):
    """Q-01, Q-02. The holder is dead, so its lease need not run out first."""
    task = offline.task(repository, state=case["state"], restarts=case["restarts"])
    if task.state in ACTIVE:
        later = timezone.now() + timedelta(hours=1)
        Task.objects.update(lease=task.uuid, lease_expires_at=later, holder=f"{settings.HOST_ID}.gone")

    recover_dead_leases()

    task.refresh_from_db()
    assert {"state": task.state, "errorCode": task.error_code} == case["expected"]
    assert (claim() is not None) == (task.state in ("queued", "retry_wait", "verifying_reply"))


def test_the_time_that_samovar_was_down_is_not_the_tasks(repository):
    task, yesterday = offline.task(repository, state="running"), timezone.now() - timedelta(days=1)
    Turn.objects.create(task=task, kind="main", started_at=yesterday)
    Task.objects.update(lease=task.uuid, lease_expires_at=yesterday + timedelta(minutes=11))

    watch_for_a_lease()

    assert budgets.seconds_left(task) == 50 * 60


def test_a_task_that_comes_back_to_a_disabled_repository_is_cancelled(repository):
    offline.task(repository)
    task = claim()
    Repository.objects.update(status="disabled")
    fail(task, Failure("model_error"))

    cancel_in_disabled_repositories()

    assert Task.objects.get().state == "cancelled"


def test_a_live_lease_is_left_alone(repository):
    offline.task(repository)
    task = claim()
    recover_dead_leases()
    assert Task.objects.get().lease == task.lease


def test_one_task_a_repository_and_no_limit_across_them(tenant, settings):
    """Q-03"""
    settings.TURN_MEMORY_MB = 1  # or these would need 10 GB free
    repositories = [offline.repository(tenant, f"widget{n}", n) for n in range(1, 21)]
    for repository in repositories:
        offline.task(repository, 1)
        offline.task(repository, 2)

    assert [(task.repository, task.number) for task in iter(claim, None)] == [(each, 1) for each in repositories]


def test_the_operator_can_limit_all_turns(tenant, settings):
    settings.MAX_TURNS = 2
    for number in (1, 2, 3):
        offline.task(offline.repository(tenant, f"widget{number}", number))

    first, _ = iter(claim, None)
    move(first, State.FAILED)

    assert claim().seat == first.seat


def test_the_database_enforces_the_number_of_conversations(repository):
    """Q-03"""
    Repository.objects.update(parallel=2)
    first, follow_up, second, third = (offline.task(repository, number) for number in (1, 1, 2, 3))
    assert list(iter(claim, None)) == [first, second]

    for task, place in [(third, {"slot": 1}), (third, {"slot": 2}), (follow_up, {"slot": 2, "slots": 3})]:
        with pytest.raises(IntegrityError), transaction.atomic():
            Task.objects.filter(pk=task.pk).update(state=State.RUNNING, **{"slots": 2, **place})


def test_a_receipt_says_when_the_task_has_to_wait(repository):
    repository.language = "en"
    offline.task(repository, 1)
    offline.task(repository, 2)
    repository.status = "paused"
    offline.task(repository, 3)

    first, second, third = (effect.body for effect in Effect.objects.all())
    assert first == "giteabot: received"
    assert "wait for 1 earlier" in second and "paused" in third


def test_a_conversation_waits_for_its_own_machine_while_that_is_alive(repository):
    task = offline.task(repository)
    Conversation.objects.update(host="elsewhere")
    Worker.objects.create(host="elsewhere", queue="turns", seen_at=timezone.now())
    assert claim() is None

    Worker.objects.update(seen_at=timezone.now() - timedelta(minutes=5))
    assert claim() == task


def test_nobody_is_taken_for_gone_right_after_an_outage_of_the_database(repository, monkeypatch):
    running, waiting = (
        offline.task(repository, 1, state="running"),
        offline.task(offline.repository(repository.tenant, "b", 2)),
    )
    Conversation.objects.update(host="elsewhere")
    Task.objects.filter(pk=running.pk).update(lease=running.uuid, holder="elsewhere.1")
    Worker.objects.create(host="elsewhere", queue="turns", seen_at=timezone.now() - timedelta(minutes=5))

    with monkeypatch.context() as outage:
        outage.setattr(workers._Contact, "last", time.monotonic() - 300)
        expire_leases()
        assert claim() is None and Task.objects.get(pk=running.pk).state == "running"

    expire_leases()
    assert list(iter(claim, None)) == [running, waiting]


def test_the_agents_token_ends_with_the_lease(repository):
    offline.task(repository)
    lease = Lease(claim())
    token = lease.mint_token()
    assert caller_for_token(token).binding.task_id == lease.task.pk

    expire_leases()

    with pytest.raises(Unauthenticated):
        caller_for_token(token)


def test_retries_are_bounded_and_end_in_one_comment(repository, settings):
    settings.RETRY_SECONDS = 0
    offline.task(repository)
    tries = 0
    for task in iter(claim, None):
        tries += 1
        fail(task, Failure("model_error", "Authorization: Bearer not-for-a-comment"))

    [comment] = Effect.objects.filter(kind="ending")
    assert (tries, Task.objects.get().state) == (3, "failed")
    assert comment.body.startswith("giteabot: 失败（`model_error`）") and "not-for" not in comment.body


def test_a_retry_waits_as_long_as_gitea_asks(repository):
    offline.task(repository)
    fail(claim(), Failure("gitea_unavailable", retry_after=120))

    assert claim() is None
    assert Task.objects.get().run_at > timezone.now() + timedelta(seconds=100)


class Queue(RuleBasedStateMachine):
    """Mentions, workers, crashes and admins in any order. The invariants are those of the specification."""

    def __init__(self, hook, operator):
        super().__init__()
        self.hook, self.operator = hook, operator
        self.savepoint = transaction.savepoint()
        self.comments, self.workers, self.ended, self.keys = set(), [], {}, 0

    def teardown(self):
        transaction.savepoint_rollback(self.savepoint)

    @rule(comment=st.integers(1, 8), repository=st.sampled_from([1, 2]))
    def mention(self, comment, repository):
        about = {"id": repository, "owner": "acme", "name": "widget", "permissions": {"push": True}}
        answer = self.hook.comment("@ccweb-bot go", number=comment % 2 + 1, comment_id=comment, repository=about)
        if answer["outcome"] != "rejected":
            assert (answer["outcome"] == "duplicate") == ((repository, comment) in self.comments)
            self.comments.add((repository, comment))

    @rule()
    def claim(self):
        if task := claim():
            assert task.state == State.VERIFYING_REPLY or task.repository.status == "active"
            assert not Task.objects.filter(conversation=task.conversation, pk__lt=task.pk, state__in=OPEN)
            self.workers.append(task)

    @precondition(lambda self: self.workers)
    @rule(data=st.data())
    def work(self, data):
        """A worker goes on from what it last knew, whether or not its task has been taken from it."""
        task = data.draw(st.sampled_from(self.workers))
        stored = Task.objects.get(pk=task.pk)
        to = data.draw(st.sampled_from([to for to in TRANSITIONS[task.state] if to != State.ABORTING]))
        try:
            move(task, to, say="The end." if to in FINAL else "")
        except TaskChanged:
            assert stored.lease != task.lease or stored.state == State.ABORTING
            self.workers = [each for each in self.workers if each is not task]
        else:
            assert stored.lease and stored.state != State.ABORTING and stored.state_version + 1 == task.state_version
            self.workers = [each for each in self.workers if each.state in ACTIVE]

    @precondition(lambda self: any(each.state == State.RUNNING for each in self.workers))
    @rule(turn=st.sampled_from(["one", "two"]))
    def start_a_turn(self, turn):
        """Codex resumes the thread that it is given, and may name a turn that is already recorded."""
        task = next(each for each in self.workers if each.state == State.RUNNING)
        task.conversation.refresh_from_db()
        known = task.conversation.thread_id
        thread = Thread(known or f"thread-{task.pk}", "/log", "scripted", resumed=bool(known))
        repeated = task.turns.filter(turn_id=turn).exists()
        with pytest.raises(IntegrityError) if repeated else nullcontext(), transaction.atomic():
            Journal(task, Turn.objects.create(task=task, kind="main")).begin(thread, "", turn)

    @rule()
    def crash(self):
        expire_leases()

    @precondition(lambda self: self.comments)
    @rule(data=st.data(), kind=st.sampled_from([Task, Task, Repository]))
    def admin(self, data, kind):
        rows = list(kind.objects.order_by("pk"))
        target = rows[data.draw(st.integers(0, 20)) % len(rows)]
        action, running = data.draw(st.sampled_from(list(controls.VERBS[kind]))), self.active()
        self.keys += 1
        try:
            controls.control(action, target, by=self.operator, reason="A test.", key=str(self.keys))
        except Conflict as conflict:
            assert action not in controls.applicable(target) or conflict.code == "repository_disabled"
        assert kind is Task or self.active() == running

    def active(self):
        return set(Task.objects.filter(state__in=ACTIVE).values_list("pk", "state"))

    @invariant()
    def one_task_for_each_request_and_one_receipt_and_ending_for_each_task(self):
        assert Task.objects.filter(sequel="").count() == len(self.comments)
        assert Effect.objects.filter(kind="receipt").count() == Task.objects.count()
        assert Effect.objects.filter(kind="ending").count() == Task.objects.filter(state__in=FINAL).count()

    @invariant()
    def one_active_task_a_repository(self):
        assert not Task.objects.filter(state__in=ACTIVE).values("repository").annotate(n=Count("pk")).filter(n__gt=1)

    @invariant()
    def a_turn_is_recovered_once_at_most(self):
        assert not Task.objects.filter(restarts__gt=1)

    @invariant()
    def an_ended_task_stays_ended_and_an_issue_has_one_conversation(self):
        states = dict(Task.objects.values_list("pk", "state"))
        assert self.ended.items() <= states.items()
        self.ended = {pk: state for pk, state in states.items() if state in FINAL}
        assert Conversation.objects.count() == Task.objects.values("repository", "number").distinct().count()

    @invariant()
    def a_conversation_has_one_thread(self):
        threads = Turn.objects.values("task__conversation").annotate(n=Count("thread_id", distinct=True))
        assert not threads.filter(n__gt=1)

    @invariant()
    def only_an_admin_unblocks(self):
        assert not AuditEvent.objects.filter(detail__was="blocked_workspace", actor="system")


def test_the_five_invariants(hook, operator, tenant):
    offline.repository(tenant, "gadget", 2)
    Repository.objects.update(hourly_runs=1000)
    budget = hypothesis_settings(max_examples=int(os.environ.get("SAMOVAR_TEST_EXAMPLES", 10)), stateful_step_count=30)
    run_state_machine_as_test(lambda: Queue(hook, operator), settings=budget)
