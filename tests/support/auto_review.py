"""An automatic review at a moment of the test's choosing, in a repository that has not switched it on."""

_ENQUEUE = """
from django.utils import timezone
from gitea_agent.forge.objects import Branch
from gitea_agent.forge.repository import Forge
from gitea_agent.models import Repository, TriggerKind
from gitea_agent.queue.entry import conversation_for, enqueue
from gitea_agent.triggers import Subject, Trigger
from msgspec.structs import replace

repository = Repository.objects.get(pk={repository})
pull = Forge(repository).pull({number})
subject = Subject.of(pull, replace(pull, head=replace(pull.head, sha="{head}")))
trigger = Trigger("auto_review:{number}:{head}", TriggerKind.AUTO_REVIEW, subject, pull.author, timezone.now())
enqueue(conversation_for(repository, {number}), trigger)
"""


def start(bot, pull):
    """Call it after the push to the branch ``feature``, or after the pull request is opened."""
    head = pull.repo.branches()["feature"]
    bot.samovar.run("shell", "-c", _ENQUEUE.format(repository=pull.repo.id, number=pull.number, head=head))
