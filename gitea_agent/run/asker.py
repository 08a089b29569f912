"""What the person who asked may read and do among the repository's issues. The bot does no more. In doubt, no."""

from django.utils.functional import cached_property

from gitea_agent.effects.chores import Action
from gitea_agent.forge import issues, permissions
from gitea_agent.forge.issues import Details
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import rights
from gitea_agent.models import Task
from gitea_agent.triggers import trigger_from

#: Gitea leaves these to the author too.
_OF_AN_AUTHOR = (Action.TITLE, Action.BODY, Action.CLOSE, Action.REOPEN)


class Asker:
    """Lives for one piece of work, and asks Gitea each question once."""

    def __init__(self, forge: Forge, task: Task) -> None:
        self.forge, self.task, self.trigger = forge, task, trigger_from(task.trigger)
        self._answers: dict[tuple[bool, bool], bool] = {}

    def may_read(self, *, pulls: bool) -> bool:
        """Gitea gives rights to all issues or to none, and the same for pull requests. They could read their own."""
        return pulls == self.task.is_pull or self._has_right(pulls=pulls, to_write=False)

    def find(self, number: int) -> Details | None:
        """None alike for what does not exist, and for what they may not read."""
        issue = issues.find_details(self.forge, number)
        return issue if issue and self.may_read(pulls=issue.is_pull) else None

    def obstacle_to_filing(self) -> str:
        """The notice that says why they could not file an issue, if they could not."""
        if not self.forge.repo.takes_issues:
            return "chore_issues_off"
        return "" if self.may_read(pulls=False) else "chore_no_right"

    def obstacle_to(self, action: Action, issue: Details) -> str:
        """The same for a change of the task's own issue."""
        if issue.status == "merged" and action == Action.REOPEN:
            return "chore_merged"
        is_author = action in _OF_AN_AUTHOR and issue.author.id == self.trigger.sender.id
        if (is_author and not issue.is_locked) or self._has_right(pulls=issue.is_pull, to_write=True):
            return ""
        return "chore_locked" if is_author else "chore_no_right"

    @cached_property
    def _writes_code(self) -> bool:
        return rights.writes_code(self.forge, self.trigger)

    def _has_right(self, *, pulls: bool, to_write: bool) -> bool:
        if (pulls, to_write) not in self._answers:
            forge, unit = self.forge, permissions.PULLS if pulls else permissions.ISSUES
            self._answers[pulls, to_write] = (not to_write and not forge.repo.private) or permissions.has_right(
                forge, forge.repo, self.trigger.sender, unit, to_write=to_write, writes_code=self._writes_code
            )
        return self._answers[pulls, to_write]
