"""A try to mend failing CI: whether it is still needed when it starts, and what the model is told."""

from django.db import transaction

from gitea_agent.forge import actions, verdicts
from gitea_agent.forge.actions import Status
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import red_ci
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Task
from gitea_agent.queue import dead_ends, receipts
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.policy import may_call
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.run import ci_logs
from gitea_agent.states import State
from samovar.core.masking import mask
from samovar.core.text import storable

MOST_STATUSES = 50
MOST_LOGS = 12
#: They share it.
LONGEST_LOGS = 48_000
ASK = (
    "asked for your {it}, and its CI has failed. Nobody has written a request: Samovar started this task. Find the "
    "cause in the failures above, mend it, and propose the change. Never weaken or skip a test or a CI job to make it "
    "pass. If the cause is not in the code, as with a flaky test or a broken runner, change nothing and say so."
)
NO_CHORES = "A task that mends CI files no issue and changes none. Say in your reply what a person should do."
NO_NEW_PULL = "A task that mends CI changes only its own pull request. Call this again without `newPullRequest`."


def begin(lease: Lease, forge: Forge) -> None:
    """Post the receipt, or cancel the try in silence. Much can have changed while it was in the queue."""
    task = lease.task
    if not task.is_a_ci_try or task.effects.filter(kind=Effect.Kind.RECEIPT).exists():
        return
    pull, commit = forge.pull(task.number), task.trigger["subject"]["head"]["sha"]
    dead_ends.require_none(forge, task, pull)
    verdict, request = verdicts.of(forge, pull, commit), red_ci.opening_request(task.repository, task.number)
    if not (task.repository.in_force.ci.fix and red_ci.takes_a_try(forge, pull)):
        reason = "mending CI was switched off, or the pull request was closed"
    elif not verdict.failed:
        reason = "CI no longer fails"
    elif pull.head.sha != commit or red_ci.was_pushed_to_by_another(forge, pull):
        reason = "the pull request was pushed to"
    elif red_ci.awaits_a_person(task.repository, task.number):
        reason = "a task that went ahead of it waits for a person"
    elif not (request and red_ci.may_still_ask(forge, request)):
        reason = "whoever asked for the pull request may no longer ask"
    else:
        about = {"commit": commit[:10], "jobs": red_ci.names_of(verdict, task.repository), "most": red_ci.MOST_TRIES}
        nth = red_ci.tries(task.repository, task.number).count()
        with transaction.atomic():
            lease.confirm()
            receipts.acknowledge(task, notices.say(task.language, "ci_try", nth=nth, **about))
        return
    move(task, State.CANCELLED, reason=reason, error_code="", error_detail="")
    raise TaskChanged(task.pk)


def evidence(task: Task, commit: str) -> list[tuple[str, str]]:
    """Each part with what it is. All of it is untrusted, and no link in it is followed."""
    forge = Forge(task.repository)
    verdict = verdicts.of(forge, forge.pull(task.number), commit)
    parts = [(f"the CI failures of {commit[:10]}", _listed(task, verdict.failed) or "None fails at this moment.")]
    if verdict.inherited:
        parts.append(("failures that the base has too, which are not yours to mend", _listed(task, verdict.inherited)))
    if any(each.is_of_a_job for each in verdict.failed) and may_call(task, "gitea.ci_log"):
        parts += [("the end of a failed job's log", log) for log in _logs(forge, commit, verdict.failed)]
    return parts


def _listed(task: Task, statuses: list[Status]) -> str:
    secrets = task.repository.instance.known_secrets
    lines = [
        " | ".join(mask(storable(text), secrets)[:500] for text in (e.context, e.description, e.target_url) if text)
        for e in statuses[:MOST_STATUSES]
    ]
    return "\n".join([*lines, *([f"… (+{len(statuses) - len(lines)})"] if len(statuses) > len(lines) else [])])


def _logs(forge: Forge, commit: str, failed: list[Status]) -> list[str]:
    jobs = actions.jobs(forge, commit) if actions.offers_logs(forge) else []
    jobs = [job for job in jobs if job.state == "failure" and any(each.is_of(job) for each in failed)]
    shown, logs = jobs[:MOST_LOGS], []
    for job in shown:
        try:
            text = ci_logs.tail(forge, job.id)[0][-(LONGEST_LOGS // len(shown)) :]
        except Failure as failure:
            if failure.retryable and forge.is_down():
                raise
            text = "Its log could not be read, and may have expired."
        logs.append(f"Job {job.id}, {storable(job.name)[:200]}:\n{text}")
    if len(jobs) > len(shown) or not all(any(map(each.is_of, jobs)) for each in failed if each.is_of_a_job):
        logs.append("The logs of some failed jobs are not here. Run their commands yourself.")
    return logs
