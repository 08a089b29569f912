"""Which of a review's findings are posted. For a review that a person asked for, that is all of them."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from capabilities import Refusal
from gitea_agent.models import Task
from gitea_agent.run import file_links, findings, review_rules
from gitea_agent.run.findings import Anchor, Finding
from gitea_agent.run.review_scope import lines_of, scope_of
from gitea_agent.run.review_summary import SEVERITIES, labelled
from gitea_agent.tools import checkout
from gitea_agent.triggers import as_json
from gitea_agent.workspace.workspace import Workspace
from samovar.core.masking import mask_keys

#: Of a finding that names none.
USUAL_SEVERITY = "medium"
_WHY = {
    "ignored": "its path is ignored",
    "minor": "its severity is below {floor}",
    "repeated": "it was posted before",
    "misplaced": "Gitea cannot show it there",
    "unchanged": "that code has not changed since the last review",
}


@dataclass(frozen=True)
class Remark:
    path: str
    side: str
    line: int
    body: str
    severity: str | None

    @property
    def place(self) -> tuple[str, str, int]:
        return self.path, self.side, self.line


@checkout.as_refusal()
def record(task: Task, body: str, remarks: list[Remark]) -> tuple[dict[str, Any], str]:
    """What to keep as the task's review, and what to tell the model."""
    if task.is_auto_review:
        # A model may hand its findings in over several calls, or end with a call that has none.
        places = {each.place for each in remarks}
        earlier = [Remark(**each) for each in (task.review or {}).get("remarks", [])]
        return _Sieve(task).record(body, [*(each for each in earlier if each.place not in places), *remarks])
    checkout.require_in_diff(task, [each.place for each in remarks])
    comments = [
        {
            "path": each.path,
            "side": each.side,
            "line": each.line,
            "body": labelled(task.language, each.severity, each.body) if each.severity else each.body,
        }
        for each in remarks
    ]
    said = "Your review will be posted in place of your final message, unless you end with a question."
    if task.review:
        said += f" It replaces your earlier one, with its {len(task.review['comments'])} comment(s)."
    return {"body": body, "comments": comments}, said


class _Sieve:
    """Lives for one call in an automatic review."""

    def __init__(self, task: Task) -> None:
        self.task, self.scope, self.workspace = task, scope_of(task), Workspace.of(task.conversation)
        self.is_ignored = review_rules.matcher(self.scope.rules.ignore)
        self.old_paths = dict(self.scope.paths)
        self.in_the_base = checkout.paths_in_the_base(self.workspace, self.scope.fork, self.scope.head)
        self.new: dict[str, tuple[Finding, str]] = {}
        #: Earlier findings whose code has changed, and which the model makes again. They stand, at their new place.
        self.moved: list[Finding] = []
        self.advice: list[str] = []

    def record(self, body: str, remarks: list[Remark]) -> tuple[dict[str, Any], str]:
        dropped = [(each, why) for each in remarks if (why := self._take(each))]
        kept = [finding for finding, _ in self.new.values()]
        review = {
            "body": body,
            "comments": [
                {"path": each.path, "side": each.side, "line": each.line, "body": text}
                for each, text in self.new.values()
            ],
            "findings": as_json(kept),
            "remarks": as_json([each for each in remarks if (each, "misplaced") not in dropped]),
            "moved": as_json(self.moved),
            "dropped": dict(Counter(why for _, why in dropped)),
        }
        said = [f"When your turn ends, Samovar posts {len(kept)} new finding(s) and updates the summary."]
        floor = self.scope.rules.min_severity
        said += [f"Dropped {each.path}:{each.line}, as {_WHY[why].format(floor=floor)}." for each, why in dropped]
        said += self.advice
        if dropped and kept:
            said.append("If your verdict mentions a dropped finding, call this again with a new one. Findings stay.")
        return review, " ".join(said)

    def _take(self, remark: Remark) -> str:
        """Keep it, or return why not. One in a wrong place does not cost the others theirs."""
        try:
            return self._judge(remark)
        except Refusal as refusal:
            self.advice.append(f"{refusal} Call this again with that finding on a line of the diff.")
            return "misplaced"

    def _judge(self, remark: Remark) -> str:
        severity = remark.severity or USUAL_SEVERITY
        if self.is_ignored(remark.path):
            return "ignored"
        if SEVERITIES.index(severity) < SEVERITIES.index(self.scope.rules.min_severity):
            return "minor"
        finding = self._finding(remark, severity)
        if repeated := [each for each in self.scope.earlier if each.is_repeated_by(finding)]:
            if finding.line and not any(each.line for each in repeated) and (last := repeated[-1]).key:
                self.moved.append(replace(last, side=finding.side, line=finding.line, anchor=finding.anchor))
            return "repeated"
        checkout.require_in_diff(self.task, [(finding.path, finding.side, finding.line)])
        if not self._is_shown(remark):
            return "unchanged"
        self.new[finding.key] = finding, remark.body
        return ""

    def _finding(self, remark: Remark, severity: str) -> Finding:
        """To the model the old side is what it last reviewed. To Gitea it is the base."""
        scope, workspace, path, line = self.scope, self.workspace, remark.path, remark.line
        if path not in self.in_the_base:
            raise Refusal(f"The pull request does not change {path}.")
        if remark.side == "new":
            lines = lines_of(workspace, scope.head, path)
        else:
            lines = lines_of(workspace, scope.fork, self.in_the_base[path])
            if scope.since != scope.fork:
                line = Anchor.at(lines_of(workspace, scope.since, self.old_paths.get(path, path)), line).find(lines)
            if not line:
                raise Refusal(f"The base never had line {remark.line} of {path}. Comment on the new side, next to it.")
        words = mask_keys(file_links.relative(remark.body, workspace), self.task.repository.instance.known_secrets)
        key = hashlib.sha256(f"{self.task.uuid}:{path}:{remark.side}:{line}:{words}".encode()).hexdigest()[:32]
        return Finding(path, remark.side, Anchor.at(lines, line), findings.gist_of(words), key, severity, line)

    def _is_shown(self, remark: Remark) -> bool:
        if remark.path not in self.old_paths:
            return False
        diff = self.workspace.diff(self.scope.since, self.scope.head, self.old_paths[remark.path], remark.path)
        return any(remark.line in lines for lines in checkout.lines_shown(diff, remark.side))
