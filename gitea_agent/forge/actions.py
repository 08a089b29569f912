"""A commit's CI results, and the logs of Gitea Actions."""

from collections.abc import Iterator

from msgspec import Struct

from gitea_agent.forge.objects import Run
from gitea_agent.forge.repository import Forge
from gitea_agent.models import SeenRun

MOST_RUNS = 20


class Status(Struct):
    context: str
    status: str
    description: str = ""
    target_url: str = ""

    @property
    def is_of_a_job(self) -> bool:
        return "/actions/runs/" in self.target_url


class Job(Struct):
    id: int
    name: str
    status: str
    conclusion: str = ""


class _Listing(Struct):
    statuses: list[Status] | None = None
    workflow_runs: list[Run] | None = None
    jobs: list[Job] | None = None


def statuses(forge: Forge, commit: str) -> list[Status]:
    return forge.api.get(f"{forge.path}/commits/{commit}/status", _Listing, limit=50).statuses or []


def jobs(forge: Forge, commit: str) -> list[Job]:
    """A writer may read a run whose id it knows, and webhooks bring those. Only an owner may ask for them."""
    path = f"{forge.path}/actions/runs"
    ids = set(SeenRun.objects.filter(repository=forge.repository, commit=commit).values_list("run_id", flat=True))
    if listed := forge.api.if_allowed(path, _Listing, head_sha=commit, limit=MOST_RUNS):
        ids.update(run.id for run in listed.workflow_runs or [])
    runs = [forge.api.find(f"{path}/{run}/jobs", _Listing, limit=50) for run in sorted(ids)[-MOST_RUNS:]]
    return [job for run in runs if run for job in run.jobs or []]


def log_lines(forge: Forge, job_id: int) -> Iterator[str]:
    with forge.api.stream("GET", f"/api/v1{forge.path}/actions/jobs/{job_id}/logs") as response:
        yield from response.iter_lines(max_line_length=None)  # A build can print a whole bundle on one line.
