"""One Codex turn for a task, within its deadlines and budgets."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from django.conf import settings

from gitea_agent.codex import events, tools, turn
from gitea_agent.codex.session import Message
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Conversation, Task, Turn
from gitea_agent.providers import prices, turns
from gitea_agent.providers.exchange import Meter
from gitea_agent.providers.parts import Concession
from gitea_agent.queue import budgets, receipts
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.policy import posts_by_itself
from gitea_agent.run import changes, instructions
from gitea_agent.run.journal import LONGEST_MESSAGE, Journal, unless_the_database_is_down
from gitea_agent.run.listening import Listener
from gitea_agent.run.spending import Spending
from gitea_agent.run.targets import target_of
from gitea_agent.sandbox.grants import Sandbox
from gitea_agent.workspace import folders
from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import shorten, storable

REPLY_RETRY_SECONDS = 300
#: In place of the digest of a thread's tools: it matches none, so the thread is not resumed.
SPENT = "spent"
#: With the same history, these would come again.
_OF_THE_HISTORY = ("model_context_exceeded", "model_refused", "model_filtered")

#: From whether the thread was resumed, and the agent's token.
Compose = Callable[[bool, str], Message]


def take_turn(lease: Lease, workspace: Workspace, sandbox: Sandbox, kind: Turn.Kind, compose: Compose) -> str:
    """Run the turn, and return the agent's question if it has one. However it ends, what it left is saved."""
    task = lease.task
    spending = Spending(task, prices.tariff_for(task.repository))
    spending.require_room()
    seconds = REPLY_RETRY_SECONDS if kind == Turn.Kind.REPLY_RETRY else budgets.seconds_left(task)
    lease.confirm()
    receipts.begin_turn(task, keep_plan=kind != Turn.Kind.MAIN)
    profile, tariff = task.repository.profile, spending.tariff
    setup = {"profile": profile.name if profile else "", "provider": tariff.provider.name, "model": tariff.model}
    journal, status, frees_disk = (
        Journal(task, Turn.objects.create(task=task, kind=kind, **setup)),
        "interrupted",
        False,
    )
    with folders.locked(workspace.root):  # a backup may be reading the files
        workspace.remember(busy="turn", task=task.pk)
    listener = Listener(lease, workspace, kind)
    try:
        _converse(lease, workspace, sandbox, journal, listener, spending, compose, time.monotonic() + seconds)
        status = "asked" if journal.question else "completed"
    except Failure as failure:
        status, frees_disk = "failed", failure.code == "disk_full"
        if frees_disk:
            folders.remove(sandbox.scratch)
            folders.remove(sandbox.home)
        if failure.code in _OF_THE_HISTORY and not task.is_auto_review:
            Conversation.objects.filter(pk=task.conversation_id).update(thread_tools=SPENT)
        raise
    finally:
        listener.stop()
        lease.await_database()
        spending.save()
        journal.end(status)
        if lease.is_held():
            try:
                _keep(lease, workspace, journal)
            finally:
                if frees_disk:
                    workspace.remove_files()
    task.refresh_from_db(fields=["reply", "proposal", "review"])
    if status == "completed":
        listener.record_answers()
    if journal.answer and not (task.reply or (task.review and kind == Turn.Kind.MAIN)):
        lease.save(reply=shorten(storable(journal.answer), LONGEST_MESSAGE))
    for domain in dict.fromkeys(journal.refused_domains[: notices.MOST_NAMES]):
        lease.say("domain_refused", domain=notices.code(domain))
    return shorten(storable(journal.question), LONGEST_MESSAGE)


def _converse(
    lease: Lease,
    workspace: Workspace,
    sandbox: Sandbox,
    journal: Journal,
    listener: Listener,
    spending: Spending,
    compose: Compose,
    deadline: float,
) -> None:
    task, conversation, repository = lease.task, lease.task.conversation, lease.task.repository
    instance, profile = repository.instance, repository.profile

    def watch() -> None:
        lease.watch()
        if time.monotonic() > deadline:
            raise Failure("budget_task_time")

    def admit() -> None:
        lease.check()
        with unless_the_database_is_down():
            lease.confirm()
        spending.require_room()

    provider, token = spending.tariff.provider, lease.mint_token(may_recall=target_of(task).may_recall)
    offered = (
        tools.official(instance.url, instance.token) if posts_by_itself(task) else tools.hub(token, provider.tools)
    )
    resumes = conversation.thread_tools == offered.digest and not task.is_auto_review
    folders.remove(sandbox.scratch)
    request = turn.Request(
        sandbox,
        offered,
        instructions.of(task, workspace, target_of(task)),
        lambda resumed: compose(resumed, token),
        thread_id=conversation.thread_id if resumes else "",
        thread_instructions=conversation.thread_instructions,
        process_file=workspace.process_file,
    )
    if profile:
        request = replace(request, model=profile.model, effort=profile.effort, options=profile.extra_config)

    has_a_gate = turns.has_a_gate(provider)

    def listen(event: events.Event) -> None:
        listener.notice(event)
        match event:
            case events.Started(thread, turn_id):
                spending.learn_model(thread.model)
                journal.turn.model = spending.tariff.model
                journal.begin(thread, offered.digest, request.digest, turn_id)
            case events.Action():
                journal.add(event)
            case events.Plan(steps):
                with unless_the_database_is_down():
                    receipts.show_plan(task, steps)
            case events.Usage() if not has_a_gate:
                spending.require_room_to_go_on(has_answered=event.has_answered)
            case events.Question(text):
                journal.question = "\n\n".join(filter(None, [journal.question, text]))
            case events.Answer(text):
                journal.answer = text

    try:
        concessions = turns.take(provider, request, listen, watch, Meter(admit, partial(spending.count, journal.turn)))
    except budgets.Spent:
        if not journal.has_handed_in:
            raise
        lease.await_database()
        lease.say("budget_spent_after_reply")
        return
    if Concession.NO_IMAGES in concessions:
        lease.say("images_left_out")


def _keep(lease: Lease, workspace: Workspace, journal: Journal) -> None:
    """The files of the reply's retry do not count: it is there to post, not to work."""
    task = lease.task
    task.refresh_from_db(fields=["proposal"])
    with folders.locked(workspace.root):  # a tool may still be at work in it
        commit, unsaved = workspace.end_turn((task.proposal or {}).get("keep", []))
    kept: dict[str, Any] = {"notes": [*task.notes, *changes.notes_on(unsaved, task.language)]}
    if journal.last_message and not task.last_message:
        kept["last_message"] = journal.last_message
    if journal.turn.kind != Turn.Kind.REPLY_RETRY:
        kept |= changes.work_in(task, workspace, commit) | {"commit": commit, "commit_host": settings.HOST_ID}
    Task.objects.filter(pk=task.pk, lease=lease.id).update(lease=lease.id, **kept)
    for name, value in kept.items():
        setattr(task, name, value)
