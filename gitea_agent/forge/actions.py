"""A commit's CI results, and the logs of Actions. Gitea and Forgejo have different parts of this, by release."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from msgspec import Struct

from gitea_agent.forge.client import MOST_PAGES, PAGE_SIZE, NoRoute, too_long, unless_refused
from gitea_agent.forge.objects import Job, Run, Time, User
from gitea_agent.forge.repository import Forge
from gitea_agent.forge.server import Gitea
from gitea_agent.models import SeenJob, SeenRun

MOST_RUNS = 100
#: No owner, repository, run or job can have this name.
_NOTHING = "-"


class Status(Struct):
    id: int
    context: str
    status: str
    description: str = ""
    target_url: str = ""
    creator: User | None = None
    created_at: Time | None = None

    @property
    def is_of_a_job(self) -> bool:
        return "/actions/runs/" in self.target_url

    def is_of(self, job: Job) -> bool:
        """Actions names a job's status "workflow / job (event)"."""
        return self.is_of_a_job and f"/ {job.name} (" in self.context


class _Listing(Struct):
    statuses: list[Status] | None = None
    workflow_runs: list[Run] | None = None
    jobs: list[Job] | None = None

    @property
    def items(self) -> list[Any]:
        return self.statuses or self.workflow_runs or self.jobs or []


def statuses(forge: Forge, commit: str) -> list[Status]:
    return list(_pages(forge, f"{forge.path}/commits/{commit}/status", _Listing))


def jobs(forge: Forge, commit: str) -> list[Job]:
    """Where the server has no routes to list them, these are the jobs that webhooks told of."""
    with _if_offered(forge):
        return [job for run_id in _run_ids(forge, commit) for job in _jobs_of(forge, run_id)]
    seen = SeenJob.objects.filter(repository=forge.repository, commit=commit).order_by("job_id")
    return [Job(each.job_id, each.name, each.state) for each in seen]


def log_lines(forge: Forge, job_id: int) -> Iterator[str]:
    with forge.api.stream("GET", f"/api/v1{forge.path}/actions/jobs/{job_id}/logs") as response:
        yield from response.iter_lines(max_line_length=None)  # A build can print a whole bundle on one line.


def offers_jobs(gitea: Gitea) -> bool:
    return _offers(gitea, f"/actions/runs/{_NOTHING}/jobs")


def offers_logs(gitea: Gitea) -> bool:
    return _offers(gitea, f"/actions/jobs/{_NOTHING}/logs")


def _run_ids(forge: Forge, commit: str) -> list[int]:
    """Gitea 1.25 lists runs only to a repository's owner. A writer may read those whose ids webhooks have brought."""
    ids = set(SeenRun.objects.filter(repository=forge.repository, commit=commit).values_list("run_id", flat=True))
    with unless_refused():
        runs = _pages(forge, f"{forge.path}/actions/runs", _Listing, head_sha=commit)
        ids.update(run.id for run in islice(runs, MOST_RUNS) if run.commit == commit)
    return sorted(ids)[-MOST_RUNS:]


def _jobs_of(forge: Forge, run_id: int) -> list[Job]:
    with unless_refused():  # a run can be deleted
        return list(_pages(forge, f"{forge.path}/actions/runs/{run_id}/jobs", _Listing | list[Job]))
    return []


def _pages(forge: Forge, path: str, shape: Any, **params: Any) -> Iterator[Any]:
    """These lists come inside an object. Only Forgejo's jobs come bare, and all at once."""
    seen: set[int] = set()
    for page in range(1, MOST_PAGES + 1):
        listing = forge.api.get(path, shape, page=page, limit=PAGE_SIZE, **params)
        if isinstance(listing, list):
            yield from listing
            return
        if not (new := [item for item in listing.items if item.id not in seen]):
            return
        seen.update(item.id for item in new)
        yield from new
    raise too_long(path)


def _offers(gitea: Gitea, route: str) -> bool:
    """A route that exists refuses in JSON, for a repository that does not, and so the bot's rights play no part."""
    with _if_offered(gitea):
        gitea.api.find(f"/repos/{_NOTHING}/{_NOTHING}{route}", object)
        return True
    return False


@contextmanager
def _if_offered(gitea: Gitea) -> Iterator[None]:
    """Ends the block at a route that this server does not have. A proxy that has lost its server answers alike."""
    try:
        yield
    except NoRoute:
        if gitea.is_down():
            raise
