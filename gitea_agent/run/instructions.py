"""The model's standing instructions: the bot's rules, the profile's, and the guides of the base branch."""

from pathlib import Path
from string import Template

from gitea_agent.messages import notices
from gitea_agent.models import Task
from gitea_agent.queue.policy import may_call, posts_by_itself
from gitea_agent.run import conventions, guides
from gitea_agent.run.targets import Target
from gitea_agent.workspace import limits
from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import storable

_RULES = Template(Path(__file__).with_suffix(".md").read_text("utf-8"))
_PROPOSE = "gitea.propose_change"
#: Each rule, and the tools that it needs.
_TOOL_RULES = {
    "To have your changes pushed, call gitea_propose_change, and read its result. Each call is one commit, so call it "
    "after each change that can stand alone. Word it as the commits in `git log` are worded.": [_PROPOSE],
    "On a pull request, post a review with gitea_review.": ["gitea.review"],
    "Merge a pull request's base in with gitea_merge_base, not with git.": ["gitea.merge_base", _PROPOSE],
    "gitea_ci_status reads CI.": ["gitea.ci_status"],
    "gitea_ci_log reads the log of one of its jobs.": ["gitea.ci_status", "gitea.ci_log"],
    "gitea_read_issue reads an issue or pull request of this repository. Read those that the request rests on.": [
        "gitea.read_issue"
    ],
    "gitea_search_issues finds this repository's issues and pull requests.": ["gitea.search_issues"],
    "When you are asked to label, assign, reword, close or reopen this conversation, use gitea_update_issue.": [
        "gitea.update_issue"
    ],
    "gitea_create_issue files an issue, if you are asked to or must leave work undone. File none that exists.": [
        "gitea.create_issue"
    ],
    "memory_search finds earlier work on this repository. Link to what you use of it.": ["memory.search"],
}
_PREFIX = "Samovar's tools may have the prefix mcp__gitea__. If they are not listed, look among the deferred tools."
_DRAFT = "On an issue, the files that you change become a draft pull request."
_NO_PUSH = "In this repository nothing that you change is pushed. Where a change is wanted, show it in your answer."
_CHECK = (
    "When your turn ends, Samovar runs this check on a fresh copy of your last commit, and reports the result itself. "
    "Run it yourself first, and never weaken a test to pass it:\n\n{command}\n"
)
_TEMPLATE = """\
# The pull request template

Fill this in as `pullRequestBody` for a new pull request. If it is a form, make a section of each field. Tick only \
what is true. It is {path}:

{text}"""
_OWN_ANSWER = """\
- Your final message is posted as your one reply, so make it complete by itself. Samovar adds the link to any pull \
request."""
_OFFICIAL_ANSWER = """\
- End every turn by posting one comment with the tools of mcp__gitea, and do nothing else with them. Each turn's \
message says where, and gives a line that the comment must end with, exactly."""


def of(task: Task, workspace: Workspace, target: Target) -> str:
    """They hold nothing of one task alone, so a thread is given them again only when somebody has changed them."""
    repository = task.repository
    rules = _RULES.substitute(
        tools="\n".join(f"- {rule}" for rule in _tool_rules(task)),
        answering=_OFFICIAL_ANSWER if posts_by_itself(task) else _OWN_ANSWER,
        bot=repository.instance.bot_login,
        repository=repository.name,
        network=", ".join([*repository.domains, "servers that they start themselves, and nothing else"]),
        most_files=f"{limits.PUSHED_FILES:,}",
        file_mb=limits.FILE_MB,
    )
    profile = repository.profile.instructions.strip() if repository.profile else ""
    parts = [rules, profile and f"# The team's instructions\n\n{profile}", *guides.of(workspace, target)]
    if may_call(task, _PROPOSE) and (found := conventions.template(workspace.mirror, target.base_commit)):
        parts.append(storable(_TEMPLATE.format(path=found[0], text=notices.block(found[1]))))
    return "\n\n".join(part.strip() for part in parts if part)


def sample() -> str:
    """The rules of a task that has every tool, in no real repository."""
    rules = "\n".join(f"- {rule}" for rule in [*_TOOL_RULES, _PREFIX])
    place = {"bot": "samovar", "repository": "samovar/check", "network": "nothing"}
    return _RULES.substitute(
        place, tools=rules, answering=_OWN_ANSWER, most_files=limits.PUSHED_FILES, file_mb=limits.FILE_MB
    )


def _tool_rules(task: Task) -> list[str]:
    """They name no tool that the task's profile denies."""
    no_push = [] if may_call(task, _PROPOSE) else [_NO_PUSH]
    command = task.repository.in_force.check
    check = [_CHECK.format(command=notices.block(command))] if command and not no_push else []
    if posts_by_itself(task):
        return no_push or [_DRAFT, *check]
    usable = [rule for rule, codes in _TOOL_RULES.items() if all(may_call(task, code) for code in codes)]
    return [*no_push, *usable, _PREFIX, *check]
