"""The message that starts an automatic review. Each has a thread of its own, so this says all that it needs."""

from dataclasses import replace

from gitea_agent.messages import notices
from gitea_agent.models import Task
from gitea_agent.run import diffs, review_rules
from gitea_agent.run.findings import Finding
from gitea_agent.run.prepare import Preparation
from gitea_agent.run.prompts import Prompt
from gitea_agent.run.review_scope import scope_of
from samovar.core.text import storable

MOST_EARLIER = 100
_REQUEST = """\
Review pull request #{number}{part}. Follow the section Reviews of your instructions.
Nobody asked for this review, so keep it short. Ask no question, and change no file: neither would be posted.
Call gitea_review once, with a verdict of a sentence or two and a comment for each finding. Begin each comment with \
what goes wrong, and give it a severity: high for a security hole, lost data or a crash in ordinary use, medium for \
another wrong result, and low for the rest. Samovar drops findings below {floor}, so leave those out."""


class ReviewPrompt(Prompt):
    def __init__(self, task: Task, prepared: Preparation, *, token: str) -> None:
        by_people = [each for each in prepared.comments if each.author != task.repository.instance.bot_login]
        super().__init__(task, replace(prepared, comments=by_people), resumed=False, token=token)
        self.lost_thread, self.scope = "", scope_of(task)
        self.is_whole = self.scope.since == self.scope.fork

    def _diff(self) -> str:
        scope, paths = self.scope, {path for path, _ in self.scope.paths}
        diff = diffs.describe(self.prepared.workspace, scope.since, scope.head, only=paths, base=scope.fork)
        parts = [
            self._wrap("pull request diff" if self.is_whole else "what changed since your last review", diff),
            f"`git diff {scope.since[:12]} {scope.head[:12]} -- PATH` shows any of these files' whole diff.",
            review_rules.for_paths(self.task.repository, {name for names in scope.paths for name in names}),
        ]
        if scope.rules.ignore:
            globs = notices.codes(scope.rules.ignore, most=50)
            parts.append(f"These paths are not reviewed, and findings in them are dropped: {globs}.")
        if scope.earlier:
            parts.append(self._wrap("your earlier findings", "\n".join(map(_told, scope.earlier[-MOST_EARLIER:]))))
            parts.append("Those are posted already. Repeat none of them, in any words.")
        return "\n".join(filter(None, parts))

    def _pointers(self) -> str:
        """They would be to the earlier reviews of this very pull request."""
        return ""

    def _setting(self) -> str:
        target = self.prepared.target
        facts = [f"You are on the branch {target.branch}, whose base is origin/{target.base}."]
        if self.prepared.workspace.record.tree != self.prepared.workspace.tree_of(target.head):
            facts.append("The uncommitted changes in the files are no part of the pull request.")
        return storable("\n".join(facts))

    def _request(self) -> str:
        part = "" if self.is_whole else ", but only what changed since your last review"
        request = _REQUEST.format(number=self.task.number, part=part, floor=self.scope.rules.min_severity)
        return f"<request-{self.nonce}>\n{request}\n</request-{self.nonce}>"


def _told(finding: Finding) -> str:
    place = f"line {finding.line}" if finding.line else "on code that has changed since"
    return f"- {finding.path}, {place}{', settled by a person' if finding.is_settled else ''}: {finding.gist}"
