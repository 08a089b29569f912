"""A change as the commits that are pushed."""

from gitea_agent.messages.sanitize import safe_commit_message
from gitea_agent.models import Task, Turn
from gitea_agent.run import changes, file_links
from gitea_agent.run.changes import Change
from gitea_agent.run.proposals import Call, proposal_of
from gitea_agent.triggers import trigger_from
from gitea_agent.workspace.workspace import Workspace


def trailer(task: Task) -> str:
    return f"Samovar-Task: {task.uuid}"


def message(task: Task, workspace: Workspace, title: str, body: str) -> str:
    asker, secrets = trigger_from(task.trigger).sender, task.repository.instance.known_secrets
    credit = f"Co-authored-by: {asker.login} <{asker.email}>" if asker.email.isprintable() and asker.email else ""
    words = file_links.relative(f"{changes.one_line(title)}\n\n{body}", workspace)
    text = safe_commit_message(words, secrets=secrets).strip()
    return "\n".join(filter(None, [f"{text}\n", credit, trailer(task)])) + "\n"


def make(task: Task, workspace: Workspace, change: Change, *, onto: str) -> list[str]:
    """The commits on ``onto``, oldest first, or none if the change conflicts with what is there.

    The same change gives the same commits each time, so the one that was checked is the one that is pushed.
    """
    made: list[str] = []
    calls, to_merge, identity = _calls(task, workspace, change), change.merged, _identity(task)
    for call in calls:
        if tree := changes.replayed(workspace, change, call.tree, onto=onto):
            merged, to_merge = (to_merge, []) if call.has_merge else ([], to_merge)
            said = message(task, workspace, call.title, call.body)
            made.append(workspace.commit(tree, made[-1] if made else onto, *merged, message=said, **identity))
        elif call is calls[-1]:
            return []
    return made


def _calls(task: Task, workspace: Workspace, change: Change) -> list[Call]:
    """One with CI configuration that no admin would get to read goes into the next."""
    proposal = proposal_of(task)
    title, body = (proposal.title, proposal.body) if proposal else changes.wording(task)
    earlier = proposal.earlier if proposal else []
    readable = [call for call in earlier if not changes.ci_apart_from(workspace, call.tree, change)]
    return [*readable, Call(title, body, tree=change.tree, has_merge=bool(change.merged))]


def _identity(task: Task) -> dict[str, str]:
    instance, turn = task.repository.instance, task.turns.filter(kind=Turn.Kind.MAIN).last()
    time = (turn and turn.ended_at) or task.created_at
    bot = {"NAME": instance.bot_login, "EMAIL": instance.bot_email, "DATE": f"{time.timestamp():.0f} +0000"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in bot.items()}
