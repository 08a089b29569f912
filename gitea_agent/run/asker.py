"""What the person who asked may read and do among the repository's issues. The bot does no more. In doubt, no."""

from gitea_agent.effects.chores import Action
from gitea_agent.forge import issues, permissions
from gitea_agent.forge.issues import Details
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import rights
from gitea_agent.models import Task, TriggerKind
from gitea_agent.triggers import Trigger, trigger_from

#: Gitea leaves these to the author too.
_OF_AN_AUTHOR = (Action.TITLE, Action.BODY, Action.CLOSE, Action.REOPEN)


class Asker:
    """Lives for one piece of work, and asks Gitea each question once. Where mentions have joined, all must agree."""

    def __init__(self, forge: Forge, task: Task) -> None:
        self.forge = forge
        self.triggers = [trigger_from(each.trigger) for each in (task, *task.joined.exclude(hearing=""))]
        #: Whose missing right was the last obstacle.
        self.lacking = task.requester
        self._answers: dict[tuple[int, bool, bool], bool] = {}

    def may_read(self, *, pulls: bool) -> bool:
        """Gitea gives rights to all issues or to none, and the same for pull requests. They could read their own."""
        others = [each for each in self.triggers if each.subject.is_pull != pulls]
        return self._have_right(others, pulls=pulls, to_write=False)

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
        authors = [each for each in self.triggers if action in _OF_AN_AUTHOR and issue.author.id == each.sender.id]
        if not self._have_right([each for each in self.triggers if each not in authors], issue.is_pull, to_write=True):
            return "chore_no_right"
        return "chore_locked" if issue.is_locked and not self._have_right(authors, issue.is_pull, to_write=True) else ""

    def _have_right(self, triggers: list[Trigger], pulls: bool, *, to_write: bool) -> bool:
        forge, unit = self.forge, permissions.PULLS if pulls else permissions.ISSUES
        for trigger in triggers if to_write or (triggers and forge.repo.private) else []:
            if trigger.way == TriggerKind.ASK:  # no account on Gitea stands behind it
                self.lacking = trigger.sender.login
                return False
            if (question := (trigger.sender.id, pulls, to_write)) not in self._answers:
                writes_code = rights.writes_code(forge, trigger)
                self._answers[question] = permissions.has_right(
                    forge, forge.repo, trigger.sender, unit, to_write=to_write, writes_code=writes_code
                )
            if not self._answers[question]:
                self.lacking = trigger.sender.login
                return False
        return True
