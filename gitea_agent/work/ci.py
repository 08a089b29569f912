"""A commit's CI results, and the log of a Gitea Actions job."""

import re
from collections import deque

from msgspec import Struct

from capabilities import Refusal
from gitea_agent.effects.prose import hide
from gitea_agent.gitea.forge import Forge
from gitea_agent.models import Task
from gitea_agent.text import storable
from gitea_agent.work.assisting import telling_the_agent
from gitea_agent.work.targets import target_of

MOST_CHECKS = 100
LOG_LINES = 200
LOG_LENGTH = 16_000
LONGEST_LINE = 1000
_NOISE = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]")


class Status(Struct):
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class Combined(Struct):
    statuses: list[Status] | None = None


class Run(Struct):
    id: int
    path: str = ""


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
        (job.name, job.conclusion or job.status, run.path, job.id) for run, job in _jobs(forge, commit)
    ]
    for status in forge.get(f"{forge.path}/commits/{commit}/status", Combined, limit=50).statuses or []:
        if not (found and "/actions/runs/" in status.target_url):  # Actions reports each job as a status too
            found.append((status.context[:200], status.status, hide(status.description, [forge.token])[:500], None))
    return commit, found[:MOST_CHECKS]


@telling_the_agent()
def log(task: Task, job_id: int, skip_lines: int) -> tuple[str, int]:
    forge = Forge(task.repository)
    if job_id not in [job.id for _, job in _jobs(forge, target_of(task).head)]:
        raise Refusal("This commit has no such job. gitea.ci_status lists its jobs.")
    last: deque[str] = deque(maxlen=LOG_LINES + skip_lines)
    total = 0
    with forge.stream("GET", f"/api/v1{forge.path}/actions/jobs/{job_id}/logs") as response:
        for line in response.iter_lines():
            last.append(_NOISE.sub("", line[:LONGEST_LINE]))
            total += 1
    # Masked before it is cut: a private key has many lines.
    lines = hide(storable("\n".join(list(last)[: max(0, len(last) - skip_lines)])), [forge.token])
    return lines[-LOG_LENGTH:], total


def _jobs(forge: Forge, commit: str) -> list[tuple[Run, Job]]:
    """The list of a repository's jobs is for its admins. A writer can go by way of the runs."""
    runs = forge.find(f"{forge.path}/actions/runs", Runs, head_sha=commit, limit=20) or Runs()
    return [
        (run, job)
        for run in runs.workflow_runs or []
        for job in forge.get(f"{forge.path}/actions/runs/{run.id}/jobs", Jobs, limit=50).jobs or []
    ]
