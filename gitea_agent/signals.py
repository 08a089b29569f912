"""What the agent does for session search and for profiles, which may not import it."""

from collections.abc import Collection, Mapping

from django.db.models import Q
from django.dispatch import receiver

from capabilities.access.providers import lists_providers
from gitea_agent.models import Check, Conversation, Effect, Provider, Step, Task
from gitea_agent.states import OPEN
from samovar.core.audit import audit
from samovar.core.identity import Caller
from samovar.core.models.projects import thread_removed
from samovar.core.readers import Account, judges_readers


@lists_providers
def _open_providers(tenant_id: int) -> dict[str, str]:
    return {provider.name: provider.model for provider in Provider.serving(tenant_id)}


@judges_readers
def _ask_gitea(project_ids: Collection[int], accounts: Mapping[str, Account]) -> dict[int, bool | None]:
    from gitea_agent.repositories import readers  # or every command would load an HTTP client

    return readers.readable(project_ids, accounts)


@receiver(thread_removed)
def _remove_transcripts(thread_id: str, by: Caller, **signal: object) -> None:
    """A task keeps only what it has yet to put on Gitea: the reply of an open task, and a change that is held."""
    in_thread = Task.objects.filter(tenant=by.tenant_id, turns__thread_id=thread_id).values("pk")
    releases = Q(sequel=Task.Sequel.RELEASE, follows__in=in_thread)
    tasks = Task.objects.filter(Q(pk__in=in_thread) | releases)
    Step.objects.filter(turn__task__in=tasks, turn__thread_id=thread_id).delete()
    Conversation.objects.filter(thread_id=thread_id).update(thread_id="")  # it would go on unarchived
    ended = tasks.exclude(state__in=OPEN)
    ended.update(reply="", last_message="", review=None, notes=[], chores=[], rewording={})
    Effect.objects.filter(task__in=ended).exclude(state=Effect.State.INTENDED).update(body="", title="")
    Check.objects.filter(task__in=ended).update(output="")
    ended.exclude(effects__state=Effect.State.HELD).update(diff="", proposal=None)
    for task in tasks.only("tenant"):
        audit("task.transcript_removed", task, by=by)
