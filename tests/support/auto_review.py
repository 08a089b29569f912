"""The one place where tests start an automatic review."""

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


def reviewed(bot, pull, nth):
    """The nth task of the pull request, which is the review of its last push, once it has ended."""
    start(bot, pull)
    return bot.task(pull, nth)
