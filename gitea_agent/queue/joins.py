"""A mention that comes while its conversation is at work joins that work.

It is a queued task like any other. Only the transaction in which the task that it joined answers can end it as
answered. In every other case it is still queued, and runs by itself.
"""

from contextlib import suppress

from django.conf import settings

from gitea_agent.messages import notices
from gitea_agent.models import AUTOMATIC, Conversation, Effect, Repository, Task
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import State
from gitea_agent.triggers import Trigger

_ANSWERS = (Effect.Kind.REPLY, Effect.Kind.REPLY_RETRY, Effect.Kind.REVIEW)


def task_to_join(conversation: Conversation, trigger: Trigger) -> Task | None:
    """Only words can join: a label, an assignment or a request for a review asks for work of its own."""
    # With the official gitea-mcp the agent posts its one comment itself, and may have done so already.
    if not trigger.text or settings.GITEA_MCP_COMMAND or conversation.repository.status != Repository.Status.ACTIVE:
        return None
    at_work = conversation.tasks.filter(state__in=(State.PREPARING, State.RUNNING), is_checking=False)
    if conversation.reset_after is not None:  # this request is for the new thread
        at_work = at_work.filter(pk__gt=conversation.reset_after)
    return at_work.exclude(way__in=AUTOMATIC).exclude(sequel=Task.Sequel.RELEASE).first()


def close_answered(task: Task) -> None:
    """Call it in the transaction that ends ``task``. A fallback is no proof that they were answered."""
    if task.state not in (State.SUCCEEDED, State.WAITING_USER):
        return
    has_the_answer = {task.number}
    answered = task.joined.filter(state=State.QUEUED, hearing=Task.Hearing.ANSWERED).order_by("pk")
    for joined in answered if task.state == State.SUCCEEDED else answered.filter(number=task.number):
        say = "" if joined.number in has_the_answer else _answer_for_elsewhere(task)
        with suppress(TaskChanged):  # it has just been cancelled
            reason = f"answered by task {task.pk}"
            move(joined, State.SUCCEEDED, reason=reason, say=say, pull_request_url=task.pull_request_url)
            has_the_answer.add(joined.number)


def _answer_for_elsewhere(task: Task) -> str:
    answer = task.effects.filter(kind__in=_ANSWERS, state=Effect.State.CONFIRMED).last()
    words, url = (answer.body, answer.url) if answer else ("", "")
    return f"{words}\n\n{notices.say(task.language, 'answered_together', url=url or task.url)}".strip()
