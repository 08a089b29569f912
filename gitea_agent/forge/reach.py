"""Why Gitea takes no comment in a conversation any more. Its refusals do not tell: one of them is a 500."""

from gitea_agent.forge.objects import Issue, Repo
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure

#: Error codes. The first are true of every conversation in the repository.
OF_A_REPOSITORY = ("repository_gone", "repository_archived")
SILENCING = (*OF_A_REPOSITORY, "issue_deleted", "issues_off", "pulls_off")


def repo_or_cause(forge: Forge) -> Repo | str:
    """The repository as it is now, or one of the first codes. This also brings ``forge.repo`` up to date."""
    try:
        repo = forge.refresh()
    except Failure as failure:
        if failure.code != "gitea_not_found":
            raise
        return "repository_gone"
    return "repository_archived" if repo.archived else repo


def issue_or_cause(forge: Forge, number: int, *, is_pull: bool = False) -> Issue | str:
    """The same for an issue, with any of the codes."""
    if isinstance(repo := repo_or_cause(forge), str):
        return repo
    if issue := forge.find_issue(number):
        return issue
    if is_pull:
        return "issue_deleted" if repo.has_pull_requests else "pulls_off"
    return "issue_deleted" if repo.takes_issues else "issues_off"


def is_lost(forge: Forge, number: int) -> bool:
    """False also if Gitea cannot say."""
    try:
        return isinstance(issue_or_cause(forge, number), str)
    except Failure:
        return False
