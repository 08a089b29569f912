"""A person's request goes ahead of automatic work, and automatic work waits for pushes to settle."""

from datetime import timedelta

import pytest
from django.utils import timezone

from gitea_agent.forge.objects import Comment, Pull, User
from gitea_agent.intake import occasions
from gitea_agent.models import Task, TriggerKind
from gitea_agent.queue import claims
from gitea_agent.queue.transitions import move
from gitea_agent.reports.task import why_waiting
from gitea_agent.states import State
from gitea_agent.tests import offline

pytestmark = pytest.mark.offline


def automatic(repository, number, way=TriggerKind.AUTO_REVIEW):
    task = offline.task(repository, number)
    Task.objects.filter(pk=task.pk).update(way=way)
    return Task.objects.get(pk=task.pk)


def test_people_go_first_in_a_conversation_in_a_repository_and_everywhere(repository, tenant):
    other = offline.repository(tenant, "other", 2)
    unasked = [automatic(other, 1), *(automatic(repository, 1, way) for way in ["red_ci", "schedule"] * 5)]
    asked = [offline.task(repository, 1), offline.task(repository, 2)]

    assert "\n" not in asked[0].effects.get().body and " 1 " in asked[1].effects.get().body
    assert why_waiting(unasked[1]) == f"It waits for task {asked[0].pk}."
    ran = []
    while task := claims.claim():
        ran.append(task)
        move(task, State.CANCELLED)
    assert ran == [*asked, *unasked]


@pytest.mark.parametrize("is_automatic", [False, True])
def test_no_claim_reads_the_tasks_that_have_ended(db, is_automatic):
    query = claims._startable(automatic=is_automatic).filter(state=State.QUEUED).order_by("pk")[:8]
    plan = query.explain()
    assert "task_by_state" in plan and "FOR ORDER BY" not in plan
    assert plan.count("SCAN") == 1, f"only the few workers are scanned: {plan}"


def test_retry_and_status_find_a_persons_request_behind_automatic_work(hook, repository):
    move(failed := offline.task(repository), State.CANCELLED)
    for _ in range(6):
        Task.objects.filter(pk=automatic(repository, 1).pk).update(state=State.SUCCEEDED)

    hook.comment("@ccweb-bot status")
    hook.comment("@ccweb-bot retry")

    status = repository.effects.get(kind="notice").body
    assert status.count("`auto_review`") == 5 and f"| {failed.pk} | `cancelled`" in status
    assert Task.objects.latest("pk").follows == failed


def test_each_push_puts_a_review_off_but_not_for_ever():
    start, settle = timezone.now(), timedelta(seconds=30)
    pushes = [occasions.Occasion(n, "pushed", User("bob"), start + timedelta(seconds=20 * n)) for n in range(30)]

    assert occasions.settled_at(pushes[:3], settle) == start + timedelta(seconds=70)
    assert occasions.settled_at(pushes, settle) == start + timedelta(seconds=300)


def test_bots_are_told_from_people():
    quoter = User("ann", 7)
    quote = Comment(1, "> Done.\n> <!-- samovar:final task=1 -->\n\nThanks.", quoter)
    bots = [User(name, 8) for name in ("renovate", "ci-bot", "Bot_Mender", "x[bot]")] + [User("a", -2), User("b", 9)]

    assert all(occasions.is_a_bot(each, Pull(1), [], {9}) for each in bots)
    assert not any(occasions.is_a_bot(each, Pull(1), [quote], {9}) for each in (quoter, User("talbot", 8)))
