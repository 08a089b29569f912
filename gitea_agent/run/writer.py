"""What the steps that write a task's change to Gitea have in common."""

from gitea_agent.forge.objects import Repo
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.messages.sanitize import safe_code
from gitea_agent.queue import dead_ends
from gitea_agent.queue.leases import Lease
from gitea_agent.run.targets import Target, target_of
from gitea_agent.triggers import as_json
from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import shorten, storable

LONGEST_QUOTE = 1000


class Writer:
    def __init__(self, lease: Lease, forge: Forge) -> None:
        self.lease, self.forge, self.task = lease, forge, lease.task
        self.target = target_of(self.task)
        self.workspace = Workspace.of(self.task.conversation)

    def move_to(self, target: Target) -> None:
        self.target = target
        self.lease.save(target=as_json(target))

    def look_again(self, failure: Failure | None = None) -> Repo:
        """The repository as it is after a refusal. A ``failure`` that came of an outage is raised."""
        if failure and failure.retryable and self.forge.is_down():
            raise failure
        dead_ends.require_none(self.forge, self.task)
        return self.forge.repo

    def may_pass(self, failure: Failure) -> bool:
        return self.task.retries < failure.retries

    def quoted(self, words: str) -> str:
        safe = safe_code(storable(words), secrets=self.task.repository.instance.known_secrets).strip()
        return safe and notices.say(self.task.language, "gitea_said", words=notices.block(shorten(safe, LONGEST_QUOTE)))
