"""A commit's CI results, and the log of a Gitea Actions job."""

import re
from collections import deque

from msgspec import Struct

from capabilities import Refusal
from gitea_agent.forge.objects import Run
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import SeenRun, Task
from gitea_agent.run.targets import target_of
from gitea_agent.tools.checkout import telling_the_agent
from samovar.core.masking import MASK, mask
from samovar.core.text import storable

MOST_CHECKS = 100
MOST_RUNS = 20
LOG_LINES = 200
LOG_LENGTH = 16_000
LONGEST_LINE = 1000
_NOISE = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]")
_KEY_START = re.compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----\W*$")
#: Its material, which is short on the last line, and the headers of an encrypted one.
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{40}|^\W*(?:[A-Za-z0-9+/]{4})*(?:\w{2,3}=+)?\W*$|Proc-Type:|DEK-Info:|Version:")


class Status(Struct):
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class Combined(Struct):
    statuses: list[Status] | None = None


class Runs(Struct):
    workflow_runs: list[Run] | None = None


class Job(Struct):
    id: int
    name: str
    status: str
    conclusion: str = ""


class Jobs(Struct):
    jobs: list[Job] | None = None


@telling_the_agent()
def checks(task: Task) -> tuple[str, list[tuple[str, str, str, int | None]]]:
    forge, commit = Forge(task.repository), target_of(task).head
    found: list[tuple[str, str, str, int | None]] = [
        (job.name, job.conclusion or job.status, "", job.id) for job in _jobs(forge, commit)
    ]
    secrets = task.repository.instance.known_secrets
    for status in forge.get(f"{forge.path}/commits/{commit}/status", Combined, limit=50).statuses or []:
        if not (found and "/actions/runs/" in status.target_url):  # Actions reports each job as a status too
            found.append((status.context[:200], status.status, mask(status.description, secrets)[:500], None))
    return commit, found[:MOST_CHECKS]


@telling_the_agent()
def log(task: Task, job_id: int, skip_lines: int) -> tuple[str, int]:
    forge = Forge(task.repository)
    if job_id not in [job.id for job in _jobs(forge, target_of(task).head)]:
        raise Refusal("This commit has no such job. gitea_ci_status lists its jobs.")
    last: deque[str] = deque(maxlen=LOG_LINES + skip_lines)
    total, in_a_key = 0, False
    with forge.stream("GET", f"/api/v1{forge.path}/actions/jobs/{job_id}/logs") as response:
        for raw in response.iter_lines():
            # A private key has many lines, and its first may be outside the part that is read.
            line = _NOISE.sub("", raw[:LONGEST_LINE])
            in_a_key = bool(_KEY_START.search(line) or (in_a_key and _KEY_LINE.search(line)))
            last.append(MASK if in_a_key else line)
            total += 1
    text = storable("\n".join(list(last)[: max(0, len(last) - skip_lines)]))
    lines = mask(text, task.repository.instance.known_secrets)
    return lines[-LOG_LENGTH:], total


def _jobs(forge: Forge, commit: str) -> list[Job]:
    """A writer may read a run whose id it knows, and webhooks bring those. Only an owner may ask for them."""
    ids = set(SeenRun.objects.filter(repository=forge.repository, commit=commit).values_list("run_id", flat=True))
    try:
        listed = forge.get(f"{forge.path}/actions/runs", Runs, head_sha=commit, limit=MOST_RUNS)
        ids.update(run.id for run in listed.workflow_runs or [])
    except Failure as failure:
        if failure.retryable:
            raise
    runs = [forge.find(f"{forge.path}/actions/runs/{run}/jobs", Jobs, limit=50) for run in sorted(ids)[-MOST_RUNS:]]
    return [job for run in runs if run for job in run.jobs or []]
