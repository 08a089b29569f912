"""The message that starts a turn: the request by itself, after the background, which is marked as untrusted."""

import secrets
from pathlib import Path
from typing import Any

from django.conf import settings

from capabilities import calls
from gitea_agent.codex.session import Message
from gitea_agent.effects.markers import MARKER, marker
from gitea_agent.messages import notices
from gitea_agent.models import Task, TriggerKind
from gitea_agent.queue import approvals
from gitea_agent.queue.policy import may_call
from gitea_agent.run import diffs, red_ci, references, review_rules, scheduled
from gitea_agent.run.attachments import IMAGE_SUFFIXES
from gitea_agent.run.context import FrozenComment
from gitea_agent.run.prepare import Preparation
from gitea_agent.triggers import Trigger, trigger_from
from samovar.core.identity import caller_for_token
from samovar.core.masking import mask_keys
from samovar.core.text import shorten, storable

LONGEST_BODY = 16_000
LONGEST_HISTORY = 32_000
MOST_IMAGES = 5
POINTERS = 3
LAST_EVENTS = 30

REPLY_RETRY = "Your reply has not appeared on Gitea. Give it in full as your final message, and do nothing else."

_ASKS = {
    TriggerKind.COMMENT: "asks, on {it}:",
    TriggerKind.CODE_REPLY: "asks, on {it}:",
    TriggerKind.SCHEDULE: scheduled.ASKS,
    TriggerKind.ASK: "asks from outside Gitea, and has no account there. Samovar opened {it} for this request:",
    TriggerKind.OPENED: "mentioned you in the description of {it}. Do what the description asks.",
    TriggerKind.EDIT: "mentioned you in the description of {it}. Do what the description asks.",
    TriggerKind.ASSIGNMENT: "assigned {it} to you. Do the work that it describes.",
    TriggerKind.RED_CI: red_ci.ASK,
    TriggerKind.LABEL: "labelled {it} for you. Do the work that it describes.",
    TriggerKind.REVIEW_REQUEST: "asks you to review {it}. Follow the section Reviews of your instructions.",
    TriggerKind.REVIEW: "asks, in a review of {it}:",
    TriggerKind.CHANGES_REQUESTED: "requests changes on your {it}, in a review. Make them, and propose the change.",
}


class Prompt:
    """The message that starts a task's turn. A resumed thread is spared what it already knows."""

    def __init__(self, task: Task, prepared: Preparation, *, resumed: bool, token: str) -> None:
        self.task, self.prepared, self.resumed, self.token = task, prepared, resumed, token
        self.trigger: Trigger = trigger_from(task.trigger)
        self.nonce = secrets.token_hex(4)  # in each tag, so that no text can close its own or open another
        subject = self.trigger.subject
        #: A description that the asker has just written is the request itself.
        self.description_asks = self.trigger.way == TriggerKind.OPENED and subject.author == task.requester
        known_thread = task.conversation.thread_id
        self.lost_thread = "" if resumed else known_thread
        told = task.conversation.tasks.filter(pk__lt=task.pk, number=task.number, turns__thread_id=known_thread)
        last_here = told.order_by("-pk").first() if resumed else None
        self.told_until = trigger_from(last_here.trigger).at if last_here else None

    def message(self) -> Message:
        # Session search skips a block with this tag, so that recalled text is not recalled again as new.
        recalled = self._lost_session() if self.lost_thread else self._pointers()
        background = ["<samovar_context>", self._history(), self._diff(), self._links(), recalled, self._setting()]
        blocks = [[*background, *self._failures(), "</samovar_context>"], [self._subject(), self._request()]]
        texts = [
            mask_keys("\n\n".join(filter(None, block)), self.task.repository.instance.known_secrets) for block in blocks
        ]
        return Message(texts, self._images())

    def _wrap(self, kind: str, text: str) -> str:
        return f'<untrusted-{self.nonce} kind="{kind}">\n{text.strip()}\n</untrusted-{self.nonce}>'

    def _subject(self) -> str:
        subject = self.trigger.subject
        if self.description_asks:
            return ""
        body = shorten(MARKER.sub("", subject.body), LONGEST_BODY)
        text = f"Title: {subject.title}\nOpened by: {subject.author}\n\n{body}"
        return self._wrap(f"{subject.kind} {subject.number}", text)

    def _history(self) -> str:
        news = [each for each in self.prepared.comments if not self.told_until or each.at >= self.told_until]
        # The request comes last, by itself. If it is on a line of code, this is where that shows.
        shown = [str(each) for each in news if each.place or each.comment_id != (self.trigger.comment_id or None)]
        total = len(shown)
        while sum(map(len, shown)) > LONGEST_HISTORY:
            del shown[0]
        where = "; gitea_conversation has them" if may_call(self.task, "gitea.conversation") else ""
        left_out = f"{total - len(shown)} older comments are left out{where}.\n"
        return (left_out if len(shown) < total else "") + (self._wrap("comments", "\n\n".join(shown)) if shown else "")

    def _diff(self) -> str:
        target, git = self.prepared.target, self.prepared.workspace.git
        ends = (target.merged_from or target.base_commit, target.seen_head)
        if not target.pull or not (fork := git.attempt("merge-base", *ends).stdout):
            return ""
        diff = diffs.describe(self.prepared.workspace, fork.strip(), target.seen_head)
        whole = f"`git diff {fork[:12]} {target.seen_head[:12]} -- PATH` shows any file's whole diff."
        paths = self.prepared.workspace.changed_paths(fork.strip(), target.seen_head)
        rules = review_rules.for_paths(self.task.repository, paths)
        return f"{self._wrap('pull request diff', diff)}\n{whole}\n{rules}".strip()

    def _failures(self) -> list[str]:
        if self.task.way != TriggerKind.RED_CI:
            return []
        return [self._wrap(kind, text) for kind, text in red_ci.evidence(self.task, self.prepared.target.head)]

    def _links(self) -> str:
        if settings.GITEA_MCP_COMMAND or not may_call(self.task, "gitea.read_issue"):
            return ""
        linked = references.describe(self.task)
        return (
            linked and f"{self._wrap('what the request links to', linked)}\ngitea_read_issue reads one by its number."
        )

    def _recall(self, capability: str, **arguments: object) -> dict[str, Any]:
        """As the agent itself would, and so with no more rights than it has."""
        return calls.invoke(caller_for_token(self.token), capability, arguments, door="prompt").data or {}

    def _lost_session(self) -> str:
        end = self._recall("memory.read", sessionId=self.lost_thread, seq=2**31 - 1, before=LAST_EVENTS)
        lines = [f"{event['role']}: {event['text']}" for event in end.get("events", [])]
        return self._wrap("the end of your earlier session", "\n".join(lines)) if lines else ""

    def _pointers(self) -> str:
        if self.resumed or not (query := f"{self.task.title} {self.trigger.text}".strip()[:300]):
            return ""
        query = query.replace(f"@{self.task.repository.instance.bot_login}", "")
        by_session: dict[str, str] = {}
        for hit in self._recall("memory.search", query=query, limit=POINTERS * 3).get("hits", []):
            where = f"{hit.get('url') or 'no link'}; session {hit['sessionId']}"
            line = f"- {hit['title'][:100]} ({where}): {hit['snippet'][:200]}"
            by_session.setdefault(hit["sessionId"], " ".join(line.split()))
        lines = list(by_session.values())[:POINTERS]
        return self._wrap("earlier work that may be related", "\n".join(lines)) if lines else ""

    def _setting(self) -> str:
        task, prepared, target = self.task, self.prepared, self.prepared.target
        record = prepared.workspace.record
        facts = [storable(f"You are on the branch {target.branch}, whose base is origin/{target.base}.")]
        if target.pull and not task.is_pull:
            facts.append(f"It is the branch of your pull request #{target.pull}.")
        if target.pull and target.seen_head != target.head:
            facts.append("Commits were pushed after the request. The files have them; the diff above does not.")
        if target.merged_from:
            facts.append(
                "The pull request is merged. The files and the diff are its own, as they were before the merge."
            )
        if target.unpushable:
            facts.append(f"If you change files, your reply shows the patch. {notices.say('en', target.unpushable)}")
        if self.lost_thread:
            facts.append("Your earlier session here is gone. The text above and `git log` are what is left of it.")
        if task.turns.count() > 1:
            facts.append("Your last turn on this request was cut off, and nothing of it was posted. Finish it.")
            facts.append("What it asked of Samovar's tools is void, so ask again for what is still needed.")
        if record.tree != prepared.workspace.tree_of(record.head):
            facts.append("The uncommitted changes in the files are yours, from an earlier turn.")
        if prepared.set_aside:
            facts.append("Changes of yours that were never pushed are no longer in the files.")
        if settings.GITEA_MCP_COMMAND:
            facts.append(f"Post your comment on #{task.number}, and end it with this line: {marker(task, 'final')}")
        # These hold names that anyone may have chosen.
        named = [*(f"Attached: {path}" for path in prepared.attached.values()), *task.notes]
        return "\n".join(
            [*facts, *([self._wrap("attachments, and what is missing", "\n".join(named))] if named else [])]
        )

    def _request(self) -> str:
        task, trigger = self.task, self.trigger
        it = f"{'pull request' if task.is_pull else 'issue'} #{task.number}"
        ask = _ASKS[TriggerKind.COMMENT if trigger.comment_id else trigger.way]
        parts = [f"@{task.requester} {ask.format(it=it)}", trigger.text.strip()]
        if self.description_asks:
            subject = trigger.subject
            parts = [f"@{task.requester} asks, by opening {it}:", f"Title: {subject.title}\n\n{subject.body.strip()}"]
        if task.sequel == Task.Sequel.APPROVAL and task.follows:
            parts += [
                f"The approval {each.uuid} of your call of {each.capability} is settled: {each.state}. "
                "Read its result with capability_approval_get, do not repeat the call, and finish the request."
                for each in approvals.asked_by(task.follows)
            ]
        return "\n".join([f"<request-{self.nonce}>", *filter(None, parts), f"</request-{self.nonce}>"])

    def _images(self) -> list[Path]:
        told = {asset.id for each in self.prepared.comments if self._was_told(each) for asset in each.assets}
        told |= {asset.id for asset in self.trigger.subject.assets if self.told_until}
        images = [path for key, path in self.prepared.attached.items() if key not in told]
        return [path for path in images if path.suffix.lower() in IMAGE_SUFFIXES][:MOST_IMAGES]

    def _was_told(self, comment: FrozenComment) -> bool:
        return self.told_until is not None and comment.at < self.told_until
