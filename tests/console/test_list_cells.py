"""A list's cells are in the reader's zone and language, and lead to who asked for what."""

from capabilities.models import Approval
from gitea_agent.intake.admission import settle
from gitea_agent.models import Delivery
from tests.console.test_bot_pages import page_of


def test_the_bots_lists_are_in_the_readers_zone(world, as_root):
    as_root.cookies["samovar_zone"] = "Asia/Shanghai|480"
    for name in ("task", "delivery"):
        shown = as_root.get(f"/admin/gitea_agent/{name}/", follow=True).text
        assert " CST</time>" in shown and " UTC</time>" not in shown


def test_each_state_of_an_approval_is_in_words(world, as_root):
    for state in Approval.State.values:
        Approval.objects.update(state=state)
        shown = as_root.get("/admin/capabilities/approval/", headers={"Accept-Language": "zh-CN"}, follow=True).text
        assert state not in shown.split()


def test_a_task_that_a_new_issue_started_shows_what_was_asked(world, as_root):
    task = world.tasks["queued"]
    task.way, task.trigger = "opened", task.trigger | {"text": "", "subject": {"body": "@bot mend the till"}}
    task.save()
    assert "@bot mend the till" in as_root.get(page_of(task), follow=True).text


def test_a_refused_request_is_found_by_its_sender(world, as_root):
    world.held.sender = "stranger"
    settle(world.held, Delivery.Outcome.REJECTED, Delivery.Reason.NOT_A_WRITER)
    assert "not_a_writer" in as_root.get("/admin/core/auditevent/?q=stranger", follow=True).text
