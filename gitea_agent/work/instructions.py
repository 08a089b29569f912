"""The model's standing instructions: the bot's rules, the profile's, and the guides of the base branch."""

from pathlib import Path
from string import Template

from django.conf import settings

from gitea_agent.models import Task
from gitea_agent.work import guides
from gitea_agent.work.targets import Target
from gitea_agent.workspace import limits
from gitea_agent.workspace.workspace import Workspace

_RULES = Template(Path(__file__).with_suffix(".md").read_text("utf-8"))
_OWN_TOOLS = {
    "tools": """\
- To have your changes pushed, call gitea_propose_change once they are done, and read its result.
- On a pull request, post a review with gitea_review, and merge its base in with gitea_merge_base, not with git. \
gitea_ci_status and gitea_ci_log read CI.
- memory_search finds earlier work on this repository. Link to what you use of it.
- These tools may have the prefix mcp__gitea__. If they are not listed, look for them among the deferred tools.""",
    "answering": """\
- Your final message is posted as your one reply, so make it complete by itself. Samovar adds the link to any pull \
request.""",
}
_OFFICIAL_TOOLS = {
    "tools": "- On an issue, the files that you change become a draft pull request.",
    "answering": """\
- End every turn by posting one comment with the tools of mcp__gitea, and do nothing else with them. Each turn's \
message says where, and gives a line that the comment must end with, exactly.""",
}


def of(task: Task, workspace: Workspace, target: Target) -> str:
    """They hold nothing of one task alone, so a thread is given them again only when somebody has changed them."""
    repository = task.repository
    rules = _RULES.substitute(
        _OFFICIAL_TOOLS if settings.GITEA_MCP_COMMAND else _OWN_TOOLS,
        bot=repository.instance.bot_login,
        repository=repository.name,
        network=", ".join([*repository.domains, "servers that they start themselves, and nothing else"]),
        most_files=f"{limits.PUSHED_FILES:,}",
        file_mb=limits.FILE_MB,
    )
    profile = repository.profile.instructions.strip() if repository.profile else ""
    parts = [rules, profile and f"# The team's instructions\n\n{profile}", *guides.of(workspace, target)]
    return "\n\n".join(part.strip() for part in parts if part)
