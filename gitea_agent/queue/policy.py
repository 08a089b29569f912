"""Which of the hub's tools a task may use."""

from capabilities import catalogue
from capabilities.access.scopes import profile_caller
from gitea_agent.models import Task


def may_call(task: Task, code: str) -> bool:
    """The hub's own answer, by the repository's profile as it is now. It needs no token, so it holds after a turn."""
    caller = profile_caller(task.tenant, task.repository.profile_id)
    tool = catalogue.find(task.tenant_id, code)
    return tool is not None and catalogue.decision_for(caller, tool)[1].invoke
