"""The webhooks that lead to Samovar. Their owner is a repository, or an organisation's name."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from msgspec import Struct

from gitea_agent.forge.objects import Id, Repo
from gitea_agent.forge.server import Gitea, path_of
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Instance

#: `issues` and `pull_request` stand for all their kinds. The comments of the two are separate events.
EVENTS = ["push", "issues", "issue_comment", "pull_request", "pull_request_comment", "pull_request_review"]
#: Gitea has it from 1.24. It tells of the results of any CI system.
EVENTS += ["status"]
#: For a server without `workflow_run`: Gitea 1.24's event, and Forgejo's. A server drops those that it does not know.
OTHER_CI_EVENTS = ["workflow_job", "action_run_failure", "action_run_success"]


class _Hook(Struct, frozen=True):
    id: Id
    active: bool
    config: dict[str, str]
    events: list[str] | None = None


def install(gitea: Gitea, owner: Repo | str, instance: Instance, url: str) -> bool:
    """False if the bot may not. An earlier one is replaced, as Gitea's API cannot change a secret."""
    path = f"/orgs/{quote(owner)}" if isinstance(owner, str) else path_of(owner)
    try:
        earlier = _ours(gitea, path, instance)
        # Only an organisation's webhook hears that a repository is deleted.
        events = [*EVENTS, "repository"] if isinstance(owner, str) else EVENTS
        made = _create(gitea, path, instance, url, [*events, "workflow_run"])
        if "workflow_run" not in (made.events or []):  # not all at first, as each job would bring three deliveries
            _create(gitea, path, instance, url, [*events, *OTHER_CI_EVENTS])
            earlier.append(made)
    except Failure as failure:
        if failure.code not in ("gitea_forbidden", "gitea_not_found"):
            raise
        return False
    for each in earlier:
        gitea.api.send("DELETE", f"{path}/hooks/{each.id}")
    return True


def is_active(gitea: Gitea, repo: Repo, instance: Instance) -> bool:
    return any(each.active for each in _ours(gitea, path_of(repo), instance))


@contextmanager
def test_delivery(gitea: Gitea, repo: Repo, instance: Instance, url: str) -> Iterator[None]:
    """Gitea's test is a push to a repository with commits, so it takes a webhook of its own, for the block."""
    path = f"{path_of(repo)}/hooks/{_create(gitea, path_of(repo), instance, url, ['push']).id}"
    try:
        gitea.api.send("POST", f"{path}/tests")
        yield
    finally:
        gitea.api.send("DELETE", path)


def _ours(gitea: Gitea, path: str, instance: Instance) -> list[_Hook]:
    hooks = gitea.api.pages(f"{path}/hooks", _Hook)
    return [each for each in hooks if each.config.get("url", "").endswith(instance.hook_paths)]


def _create(gitea: Gitea, path: str, instance: Instance, url: str, events: list[str]) -> _Hook:
    config = {"url": url, "content_type": "json", "secret": instance.hook_secret}
    fields = {"type": "gitea", "active": True, "events": events, "config": config}
    return gitea.api.call("POST", f"{path}/hooks", _Hook, json=fields)
