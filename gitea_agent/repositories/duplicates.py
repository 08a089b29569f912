"""One Gitea that a tenant has connected under two addresses, with the same bot, would answer everything twice."""

from itertools import combinations

from django.db import transaction
from django.db.models import Count, QuerySet
from django.utils import timezone

from gitea_agent.forge.identity import is_same
from gitea_agent.forge.server import Gitea
from gitea_agent.models import Delivery, Effect, FormerHook, Instance, Repository, Task
from gitea_agent.queue.entry import conversation_for
from gitea_agent.repositories import review_switch
from gitea_agent.states import PENDING
from samovar.core.audit import audit
from samovar.core.identity import Caller

#: Any repository that the bot still sees will do for the comparison.
MOST_TRIED = 5
_PREFERRED: list[str] = [Repository.Status.ACTIVE, Repository.Status.PAUSED, Repository.Status.DISABLED]


def connected_elsewhere(gitea: Gitea, bot_id: int, repo_ids: list[int], *, tenant_id: int) -> list[Instance]:
    """The tenant's connections to this Gitea at other addresses, oldest first."""
    others = Instance.objects.filter(tenant=tenant_id, bot_id=bot_id).exclude(url=gitea.url).order_by("pk")
    return [each for each in others if is_same(gitea, _reach(each), [*repo_ids[:MOST_TRIED], *_repo_ids(each)])]


def served_for_another_tenant(gitea: Gitea, bot_id: int, repo_ids: list[int], *, tenant_id: int) -> Repository | None:
    """One of those repositories, if this same bot answers there for another tenant."""
    for other in Instance.objects.filter(bot_id=bot_id).exclude(tenant=tenant_id):
        twin = other.repositories.filter(gitea_id__in=repo_ids).exclude(status=Repository.Status.DISABLED).first()
        if twin and (other.url == gitea.url or is_same(gitea, _reach(other), [twin.gitea_id])):
            return twin
    return None


def merge_duplicates(among: QuerySet[Instance]) -> None:
    """For those that were connected before this was checked, or while the other address did not answer."""
    for group in among.values("tenant", "bot_id").annotate(count=Count("pk")).filter(count__gt=1):
        instances = Instance.objects.filter(tenant=group["tenant"], bot_id=group["bot_id"]).order_by("pk")
        merged: set[int] = set()
        for older, newer in combinations(instances, 2):
            if merged & {older.pk, newer.pk} or older.pk in newer.differs_from:
                continue
            same = is_same(_reach(newer), _reach(older), [*_repo_ids(newer), *_repo_ids(older)])
            if same:
                merged.add(newer.pk)
                merge(newer, into=older)
            elif same is False:
                newer.differs_from.append(older.pk)
                Instance.objects.filter(pk=newer.pk).update(differs_from=newer.differs_from)


@transaction.atomic
def merge(spare: Instance, *, into: Instance, by: Caller | str = "system") -> None:
    """``into`` keeps its own address and token, and gains everything else."""
    locked = Instance.objects.select_for_update().order_by("pk").in_bulk([spare.pk, into.pk])
    if len(locked) < 2:  # another process has done it
        return
    spare = locked[spare.pk]
    into.refresh_from_db()
    rows = Repository.objects.locked().filter(replaced_by=None).order_by("pk")
    known = {each.gitea_id: each for each in rows.filter(instance=into)}
    for repository in rows.filter(instance=spare):
        if twin := known.get(repository.gitea_id):
            kept, replaced = sorted([twin, repository], key=lambda each: (_PREFERRED.index(each.status), each.pk))
            _replace(replaced, kept, by)
    spare.repositories.update(instance=into)
    spare.deliveries.update(instance=into)
    spare.former_hooks.update(instance=into)
    into.former_hooks.add(FormerHook(key=spare.hook_key, secret=spare.hook_secret), bulk=False)
    into.organisations = spare.organisations | into.organisations
    into.restored_at = max(filter(None, [into.restored_at, spare.restored_at]), default=None)
    into.save(update_fields=["organisations", "restored_at"])
    audit("gitea.merged", into, by=by, address=spare.url)
    spare.delete()


def _replace(replaced: Repository, kept: Repository, by: Caller | str) -> None:
    """The replaced row stays, disabled, with its settings, its tasks and their workspaces."""
    foreign = Repository.MONEY_SETTINGS if kept.currency not in ("", replaced.currency) else ()
    for name in (*Repository.ADMIN_SETTINGS, *Repository.OPERATOR_SETTINGS):
        if name not in foreign and getattr(kept, name) == getattr(Repository(), name):
            setattr(kept, name, getattr(replaced, name))
    kept.save()
    # What waits under both is cancelled with the disabled row. What waits under that one alone must still run.
    waiting = replaced.tasks.filter(state__in=PENDING).exclude(trigger_key__in=kept.tasks.values("trigger_key"))
    for task in waiting.select_related("conversation"):
        conversation = conversation_for(kept, task.number)
        Task.objects.filter(pk=task.pk, state__in=PENDING).update(repository=kept, conversation=conversation)
        Effect.objects.filter(task=task, task__repository=kept).update(repository=kept)
    replaced.deliveries.filter(outcome__in=[Delivery.Outcome.PENDING, Delivery.Outcome.HELD]).update(repository=kept)
    replaced.pulls.exclude(number__in=kept.pulls.values("number")).update(repository=kept)
    replaced.asks.update(repository=kept)
    own_issues = replaced.effects.filter(kind=Effect.Kind.OWN_ISSUE)
    own_issues.exclude(key__in=kept.effects.values("key")).update(repository=kept)
    replaced.schedules.exclude(name__in=kept.schedules.values("name")).update(repository=kept)
    replaced.schedules.all().delete()
    replaced.review_records.exclude(number__in=kept.review_records.values("number")).update(repository=kept)
    replaced.watched_pulls.exclude(number__in=kept.watched_pulls.values("number")).update(repository=kept)
    review_switch.note(kept.pk, replaced.reviews_since or timezone.now())
    replaced.replaces.update(replaced_by=kept)
    replaced.status, replaced.replaced_by, replaced.paused_while_disabled = Repository.Status.DISABLED, kept, False
    replaced.save(update_fields=["status", "replaced_by", "paused_while_disabled"])
    audit("repository.replaced", replaced, by=by, kept=kept.pk)


def _reach(instance: Instance) -> Gitea:
    return Gitea(instance.url, instance.token)


def _repo_ids(instance: Instance) -> list[int]:
    return list(instance.repositories.order_by("status", "-pk").values_list("gitea_id", flat=True)[:MOST_TRIED])
