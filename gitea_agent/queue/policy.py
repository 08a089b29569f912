"""Which of the hub's tools a task may use."""

from django.conf import settings

from capabilities import catalogue
from capabilities.access.scopes import profile_caller, with_scopes
from capabilities.kernel.definitions import Behavior, Risk
from capabilities.kernel.policy import DENIED
from gitea_agent.models import Task


def may_call(task: Task, code: str) -> bool:
    """The hub's own answer, by the repository's profile as it is now. It needs no token, so it holds after a turn."""
    caller = with_scopes(profile_caller(task.tenant, task.repository.profile_id), denials(task))
    tool = catalogue.find(task.tenant_id, code)
    return tool is not None and catalogue.decision_for(caller, tool)[1].invoke


def posts_by_itself(task: Task) -> bool:
    """Whether it has the official gitea-mcp in place of the hub. No automatic review does: it writes freely."""
    return bool(settings.GITEA_MCP_COMMAND) and not task.is_auto_review


def denials(task: Task) -> list[str]:
    """The scopes that keep an automatic review from each tool that writes or waits for an approval, but its own."""
    offered = catalogue.offered_in(task.tenant_id) if task.is_auto_review else ()
    codes = [each.code for each in offered if each.behavior != Behavior.READ_ONLY or each.risk is Risk.HIGH]
    return [f"{DENIED}:{code}" for code in codes if code != "gitea.review"]
