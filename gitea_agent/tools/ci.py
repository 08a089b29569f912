"""A commit's CI results, and the log of an Actions job."""

from capabilities import Refusal
from gitea_agent.forge import actions
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Task
from gitea_agent.run import ci_logs
from gitea_agent.run.targets import target_of
from gitea_agent.tools.checkout import as_refusal
from samovar.core.masking import mask

MOST_CHECKS = 100
NO_LOGS = "This server's API has no logs of Actions jobs. Run the job's commands yourself, or ask for the log."
UNKNOWN_JOBS = (
    "The server did not tell the bot the ids of some Actions jobs, so their logs cannot be read. "
    "Run their commands yourself, or ask for the log."
)


@as_refusal()
def checks(task: Task) -> tuple[str, list[tuple[str, str, str, int | None]], str]:
    """The commit, its checks, and a note of what is missing."""
    forge, commit = Forge(task.repository), target_of(task).head
    jobs, secrets = actions.jobs(forge, commit), task.repository.instance.known_secrets
    # Actions reports each job as a status too.
    statuses = [status for status in actions.statuses(forge, commit) if not any(map(status.is_of, jobs))]
    found: list[tuple[str, str, str, int | None]] = [(job.name, job.state, "", job.id) for job in jobs]
    found += [(each.context[:200], each.status, mask(each.description, secrets)[:500], None) for each in statuses]
    notes = []
    if any(status.is_of_a_job for status in statuses):
        notes.append(UNKNOWN_JOBS if actions.offers_logs(forge) else NO_LOGS)
    if len(found) > MOST_CHECKS:
        found.sort(key=lambda check: check[1] not in ("failure", "error"))
        notes.append(f"These are {MOST_CHECKS} of {len(found)} checks, with the failed ones first.")
    return commit, found[:MOST_CHECKS], " ".join(notes)


@as_refusal()
def log(task: Task, job_id: int, skip_lines: int) -> tuple[str, int]:
    forge = Forge(task.repository)
    if not actions.offers_logs(forge):
        raise Refusal(NO_LOGS)
    if job_id not in [job.id for job in actions.jobs(forge, target_of(task).head)]:
        raise Refusal("This commit has no such job. gitea_ci_status lists its jobs.")
    try:
        return ci_logs.tail(forge, job_id, skip_lines)
    except Failure as failure:
        if failure.code != "gitea_not_found":
            raise
        raise Refusal("This job has no log: it has not run, or its log has expired.") from None
