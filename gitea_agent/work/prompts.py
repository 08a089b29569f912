"""What the model is told. Its instructions come from the operator and the base branch; all else is marked untrusted."""

import secrets
from pathlib import Path
from string import Template

from django.conf import settings

from capabilities import calls
from gitea_agent.codex.peer import Json
from gitea_agent.effects.comments import marker
from gitea_agent.intake.triggers import Trigger, trigger_from
from gitea_agent.models import Task, Way
from gitea_agent.queue import approvals
from gitea_agent.work.context import Remark
from gitea_agent.work.preparing import Bench
from gitea_agent.workspace.attachments import IMAGE_SUFFIXES
from gitea_agent.workspace.mirror import Mirror
from samovar.core.identity import caller_for_token
from samovar.core.masking import hide
from samovar.core.text import shorten, storable

LONGEST_BODY = 16_000
LONGEST_HISTORY = 32_000
LONGEST_DIFF = 48_000
LONGEST_AGENTS_FILE = 32_000
MOST_IMAGES = 5
POINTERS = 3
LAST_EVENTS = 30

REPLY_RETRY = "Your reply has not appeared on Gitea. Post it now, and do nothing else."

_RULES = Template(Path(__file__).with_name("instructions.md").read_text("utf-8"))
_OWN_TOOLS = """\
- End every turn with gitea.reply. It is your one answer; the host adds the link to any pull request.
- To have your changes committed, call gitea.propose_change first. Remove stray files, and say what you tested.
- Review a pull request with gitea.review. Resolve its conflicts with gitea.merge_base. Read CI with gitea.ci_status.
- memory.search finds earlier work on this repository. Link to what you use of it."""
_OFFICIAL_TOOLS = """\
- End every turn by posting one comment on #{number} of {repository} with the gitea tools, and do nothing else with \
them. End the comment with this line, exactly: {marker}
- Changes to tracked files become a draft pull request."""
_ASKS = {
    Way.OPENED: "mentioned you in the description of {it}. Do what it asks.",
    Way.EDIT: "mentioned you in the description of {it}. Do what it asks.",
    Way.ASSIGNMENT: "assigned {it} to you. Do what it asks.",
    Way.LABEL: "labelled {it} for you. Do what it asks.",
    Way.REVIEW_REQUEST: "asks you to review {it}.",
    Way.CHANGES_REQUESTED: "requests changes on your {it}. Make them, and propose the change.",
}


def instructions(task: Task, mirror: Mirror, base_commit: str) -> str:
    repository = task.repository
    official = {"number": task.number, "repository": repository.name, "marker": marker(task, "final")}
    rules = _RULES.substitute(
        bot=repository.instance.bot_login,
        repository=repository.name,
        network=", ".join([*repository.domains, "servers that they start themselves, and nothing else"]),
        tools=_OFFICIAL_TOOLS.format(**official) if settings.GITEA_MCP_COMMAND else _OWN_TOOLS,
    )
    # From git's objects: the file in the workspace may be a pull request's, or the agent's own.
    guide = mirror.git.start_of("cat-file", "--batch=", "--follow-symlinks", input=f"{base_commit}:AGENTS.md\n")
    guide = shorten(storable(guide[1:]), LONGEST_AGENTS_FILE) if guide.startswith("\n") else ""
    parts = [rules, repository.profile and repository.profile.instructions, guide and f"# AGENTS.md\n\n{guide}"]
    return "\n\n".join(part.strip() for part in parts if part)


class Prompt:
    """The message that starts a task's turn. A resumed thread is spared what it already knows."""

    def __init__(self, task: Task, bench: Bench, *, resumed: bool, token: str) -> None:
        self.task, self.bench, self.resumed, self.token = task, bench, resumed, token
        self.trigger: Trigger = trigger_from(task.trigger)
        self.tag = f"untrusted-{secrets.token_hex(4)}"  # no text that it wraps can close it
        known_thread = task.conversation.thread_id
        self.lost_thread = "" if resumed else known_thread
        told = task.conversation.tasks.filter(pk__lt=task.pk, number=task.number, turns__thread_id=known_thread)
        last_here = told.order_by("-pk").first() if resumed else None
        self.told_until = trigger_from(last_here.trigger).at if last_here else None

    def items(self) -> list[Json]:
        # Session search skips a block with this tag, so that recalled text is not recalled again as new.
        recalled = self._lost_session() if self.lost_thread else self._pointers()
        background = ["<samovar_context>", self._history(), self._diff(), recalled, self._setting()]
        blocks = [[*background, "</samovar_context>"], [self._subject(), self._request()]]
        texts = [hide("\n\n".join(filter(None, block)), [self.task.repository.instance.token]) for block in blocks]
        images = [{"type": "localImage", "path": str(path)} for path in self._images()]
        return [*({"type": "text", "text": text} for text in texts), *images]

    def _wrap(self, kind: str, text: str) -> str:
        return f'<{self.tag} kind="{kind}">\n{text.strip()}\n</{self.tag}>'

    def _subject(self) -> str:
        subject = self.trigger.subject
        text = f"Title: {subject.title}\nOpened by: {subject.author}\n\n{shorten(subject.body, LONGEST_BODY)}"
        return self._wrap(f"{subject.kind} {subject.number}", text)

    def _history(self) -> str:
        news = [each for each in self.bench.remarks if not self.told_until or each.at >= self.told_until]
        # The request comes last, by itself. If it is on a line of code, this is where that shows.
        shown = [str(each) for each in news if each.place or each.comment_id != (self.trigger.comment_id or None)]
        total = len(shown)
        while sum(map(len, shown)) > LONGEST_HISTORY:
            del shown[0]
        left_out = f"{total - len(shown)} older comments are left out; gitea.conversation has them.\n"
        return (left_out if len(shown) < total else "") + (self._wrap("comments", "\n\n".join(shown)) if shown else "")

    def _diff(self) -> str:
        target, git = self.bench.target, self.bench.workspace.git
        if not target.pull or not (fork := git.attempt("merge-base", target.base_commit, target.seen_head).stdout):
            return ""
        diff = self.bench.workspace.diff(fork.strip(), target.seen_head)
        return self._wrap("pull request diff", shorten(storable(diff), LONGEST_DIFF))

    def _recall(self, capability: str, **arguments: object) -> Json:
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
        task, bench, target = self.task, self.bench, self.bench.target
        record = bench.workspace.record
        facts = [f"You are on the branch {target.branch}, whose base is origin/{target.base}."]
        if target.pull and target.seen_head != target.head:
            facts.append("Commits were pushed after the request. The files have them; the diff above does not.")
        if target.unpushable:
            facts.append("Nothing can be pushed to this pull request. A change that you propose is shown as a patch.")
        if self.lost_thread:
            facts.append("Your earlier session here is gone. The text above and `git log` are what is left of it.")
        if task.turns.count() > 1:
            facts.append("Your last turn on this request was cut off, and nothing of it was posted. Finish it.")
        if record.tree != bench.workspace.tree_of(record.head):
            facts.append("The uncommitted changes in the files are yours, from an earlier turn.")
        if bench.set_aside:
            facts.append("Changes of yours that were never pushed are no longer in the files.")
        # These hold names that anyone may have chosen.
        named = [*(f"Attached: {path}" for path in bench.attached.values()), *task.notes]
        return "\n".join(
            [*facts, *([self._wrap("attachments, and what is missing", "\n".join(named))] if named else [])]
        )

    def _request(self) -> str:
        task, trigger = self.task, self.trigger
        it = f"{'pull request' if task.is_pull else 'issue'} #{task.number}"
        ask = "asks, on {it}:" if trigger.comment_id else _ASKS.get(trigger.way, "asks, in a review of {it}:")
        parts = [f"@{task.requester} {ask.format(it=it)}", trigger.text and self._wrap("request", trigger.text)]
        if task.sequel == Task.Sequel.APPROVAL and task.follows:
            parts += [
                f"The approval {each.uuid} of your call of {each.capability} is settled: {each.state}. "
                "Read its result with capability.approval.get, do not repeat the call, and finish the request."
                for each in approvals.asked_by(task.follows)
            ]
        return "\n".join(filter(None, parts))

    def _images(self) -> list[Path]:
        told = {asset.id for each in self.bench.remarks if self._was_told(each) for asset in each.assets}
        told |= {asset.id for asset in self.trigger.subject.assets if self.told_until}
        images = [path for key, path in self.bench.attached.items() if key not in told]
        return [path for path in images if path.suffix.lower() in IMAGE_SUFFIXES][:MOST_IMAGES]

    def _was_told(self, remark: Remark) -> bool:
        return self.told_until is not None and remark.at < self.told_until
