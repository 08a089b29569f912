"""Running a repository's set-up command, for a task or on the operator's word."""

from collections.abc import Callable

from django.conf import settings

from gitea_agent.codex.scripts import run_script, shows_a_refused_domain
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.sandbox import scripts
from gitea_agent.sandbox.grants import Sandbox
from gitea_agent.workspace import setup
from gitea_agent.workspace.mirror import Mirror
from samovar.core.errors import NotFound


def recipe_for(
    forge: Forge, branch: str, commit: str, watch: Callable[[], None], show: scripts.Show = lambda output: None
) -> setup.Recipe:
    command = forge.repository.in_force.setup

    def run(sandbox: Sandbox) -> None:
        status, output = run_script(sandbox, command, settings.SETUP_SECONDS, watch, show)
        if status is None:
            raise Failure("setup_timeout")
        if status:
            raise Failure("domain_refused" if shows_a_refused_domain(output) else "setup_failed", shown=output)

    return setup.Recipe(forge.repository, remote_of(forge), branch, commit, run)


def try_setup(forge: Forge, branch: str, show: scripts.Show) -> setup.Manifest:
    """Run it on the branch now. The next tasks get its results."""
    mirror = Mirror.of(forge.repository.pk)
    mirror.fetch(remote_of(forge))
    if not mirror.tip(forge.repo.default_branch):
        raise Failure("repository_empty")
    if not (commit := mirror.tip(branch := branch or forge.repo.default_branch)):
        raise NotFound("branch_not_found", f"{forge.repository} has no branch {branch!r}.")
    cache = setup.cache_for(forge.repository, branch, commit, mirror)
    return setup.refill(cache, recipe_for(forge, branch, commit, lambda: None, show))
