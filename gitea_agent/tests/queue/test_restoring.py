"""Taking over a lost machine's files. tests/operations has the story of a whole restore."""

from datetime import timedelta

from django.utils import timezone

from gitea_agent.backup import go_on_here
from gitea_agent.models import Conversation
from samovar.core.backups.parts import Restored
from samovar.core.models import AgentLog, Project


def test_a_thread_that_went_on_after_the_backup_is_not_taken_over(repository, tenant, settings):
    made_at = timezone.now() - timedelta(hours=1)
    project = Project.objects.create(tenant=tenant, name="acme/lost", remote="git.example.com/acme/lost")
    for number, thread in enumerate(("quiet", "later"), 1):
        Conversation.objects.create(repository=repository, number=number, thread_id=thread, host="lost")
        AgentLog.objects.create(tenant=tenant, project=project, thread_id=thread, host="lost", path=f"/old/{thread}")
    AgentLog.objects.filter(thread_id="quiet").update(updated_at=made_at - timedelta(hours=1))

    go_on_here(Restored("lost", {"codex": "/old"}, rewound=False, made_at=made_at))

    assert [each.thread_id for each in Conversation.objects.order_by("number")] == ["quiet", ""]
    assert dict(AgentLog.objects.values_list("thread_id", "host")) == {"quiet": settings.HOST_ID, "later": "lost"}
