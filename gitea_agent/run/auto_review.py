"""An automatic review: one turn if anything is new, then its findings and the summary. It writes nothing else."""

from typing import Any

import msgspec
from django.db import transaction
from msgspec.structs import replace

from gitea_agent.effects import outbox, pulls
from gitea_agent.forge.objects import LineComment
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Step, Task, Turn
from gitea_agent.queue import dead_ends
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.transitions import move
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import findings, review_scope, review_summary
from gitea_agent.run.findings import Finding, Ledger
from gitea_agent.run.prepare import Preparation, await_receipt
from gitea_agent.run.review_prompt import ReviewPrompt
from gitea_agent.run.review_scope import Scope
from gitea_agent.run.turn import take_turn
from gitea_agent.run.words import safe
from gitea_agent.states import State
from gitea_agent.triggers import as_json
from samovar.core.masking import mask_keys

LONGEST_WORDS = 2000


def work(lease: Lease, forge: Forge, prepared: Preparation) -> None:
    task = lease.task
    scope = review_scope.choose(task, forge, prepared.workspace, prepared.target)
    lease.save(review_scope=as_json(scope))
    if scope.paths:
        move(task, State.RUNNING, error_code="", error_detail="")
        question = _take_turn(lease, forge, prepared)
        refused = Step.objects.filter(turn=task.turns.last(), title="gitea_review", failed=True)
        if not task.review and (question or refused.exists()):
            raise Failure("review_unfinished")
    move(task, State.VERIFYING_REPLY, retries=0, error_code="", error_detail="")


def publish(lease: Lease, forge: Forge) -> None:
    """Safe to repeat from any point, and on any machine."""
    task, scope = lease.task, review_scope.scope_of(lease.task)
    review: dict[str, Any] = task.review or {}
    new = msgspec.convert(review.get("findings", []), list[Finding])
    if new:
        dead_ends.require_none(forge, task)
        comments = [
            _comment(task, finding, each["body"]) for finding, each in zip(new, review["comments"], strict=True)
        ]
        pulls.post_review(forge, lease.intend(Effect.Kind.REVIEW), task, commit=scope.head, comments=comments)
    moved = msgspec.convert(review.get("moved", []), list[Finding])
    known = list({each.key: each for each in (*scope.earlier, *moved, *new) if each.key}.values())
    if known and scope.paths:  # for the new comments' addresses, and for what people did during the turn
        known = [each for each in findings.as_on_gitea(forge, task.number, known) if each.key]
    ledger = _ledger(task, scope, known)
    text = review_summary.text_of(task, ledger, scope)
    with transaction.atomic():
        lease.confirm()
        kept = {"ledger": as_json(ledger), "summary": text}
        task.repository.review_records.update_or_create(number=task.number, defaults=kept)
        summary = outbox.sum_up(task, text)
    await_receipt(lease, forge)
    summary.refresh_from_db()
    if summary.state == Effect.State.CONFIRMED:
        move(task, State.SUCCEEDED, error_code="", error_detail="")
    else:
        move(task, State.FAILED_REPLY, error_code=State.FAILED_REPLY, error_detail="")


def _take_turn(lease: Lease, forge: Forge, prepared: Preparation) -> str:
    """The files are put back afterwards. They may hold the work of a task that waits for a person's answer."""
    task, workspace, before = lease.task, prepared.workspace, prepared.workspace.record
    try:
        return take_turn(
            lease,
            workspace,
            prepared.sandbox,
            Turn.Kind.MAIN,
            lambda resumed, token: ReviewPrompt(task, prepared, token=token).message(),
        )
    finally:
        if lease.is_held() and workspace.files.exists() and not workspace.record.busy:
            remote = workspace.git.reaching(remote_of(forge))
            workspace.check_out(before.head, before.tree, base=prepared.target.base_commit, through=remote)
            workspace.remember(task=before.task)
            task.commit = task.diff = ""
            Task.objects.filter(pk=task.pk, lease=lease.id).update(commit="", diff="")


def _comment(task: Task, finding: Finding, body: str) -> LineComment:
    text = review_summary.labelled(task.language, finding.severity, safe(task, body))
    return LineComment(finding.path, finding.side, finding.line, f"{text}\n\n{findings.marker(finding)}")


def _ledger(task: Task, scope: Scope, known: list[Finding]) -> Ledger:
    ledger = replace(findings.ledger_of(task), head=scope.head, fork=scope.fork, files=scope.files, findings=known)
    if not scope.paths:
        return ledger
    review = task.review or {"body": task.reply}
    dropped = review.get("dropped", {})
    # A verdict on nothing but dropped findings would bring them back in.
    words = "" if dropped and not review["findings"] else review["body"]
    words = mask_keys(words, task.repository.instance.known_secrets).strip()
    words = words if len(words) <= LONGEST_WORDS else f"{words[:LONGEST_WORDS]}…"
    return replace(ledger, read=scope.head, words=safe(task, words), dropped=dropped)
