"""On whose rights a schedule runs: those of whoever brought it, as it now is, onto the default branch.

The author and the committer of a commit are only text, which anyone can choose. So this goes back push by push.
"""

import re
from contextlib import suppress
from functools import cache, partial

import msgspec

from gitea_agent.forge import permissions, pushes, trees
from gitea_agent.forge.objects import User
from gitea_agent.forge.payloads import Payload
from gitea_agent.forge.pushes import Push
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import rights
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Repository, ScheduleState, SeenPush, TriggerKind
from gitea_agent.repositories import file_check
from gitea_agent.repositories.schedules import terms_in, terms_of
from gitea_agent.repository_file import MOST_BYTES, PATH, Schedule
from gitea_agent.triggers import Subject, Trigger, as_json

MOST_PUSHES = 200
_COMMIT = re.compile(r"[0-9a-f]{40,64}")


def remember_push(repository: Repository, payload: Payload) -> None:
    """In a push event, the sender is the pusher."""
    if payload.sender and _COMMIT.fullmatch(payload.before) and _COMMIT.fullmatch(payload.after):
        seen = {"before": payload.before if payload.before.strip("0") else "", "pusher": as_json(payload.sender)}
        SeenPush.objects.update_or_create(repository=repository, after=payload.after, defaults=seen)


def find(forge: Forge, schedule: ScheduleState) -> User | None:
    """None unless Gitea tells of every push from the one that changed the schedule until now."""
    if forge.repo.mirror:  # Gitea names its owner as the pusher of whatever the source has
        return None
    history, commit, owner = _History(forge), trees.tip(forge, forge.repo.default_branch), None
    is_in = cache(partial(_is_in, forge, schedule))
    for _ in range(MOST_PUSHES):
        entry = trees.entry(forge, commit, PATH) if commit else None
        has_it = is_in(entry) if entry else False
        if owner and has_it is False:
            return owner
        if not commit or not (push := history.push_of(commit)):
            break
        commit, owner = push.before, push.pusher if has_it else owner
    return None


def require_rights(forge: Forge, owner: User | None) -> User:
    """By the same rule as for a mention."""
    if owner is None:
        raise Failure("schedule_owner_unknown")
    if forge.is_bot(owner) or owner.id <= 0 or permissions.is_the_organisation(forge, forge.repo, owner):
        raise Failure("schedule_owner_no_person")
    request = Trigger("", TriggerKind.SCHEDULE, Subject(0, False, "", "", "", []), owner, forge.now)
    if refusal := rights.refusal(forge.repository, request, forge):
        in_doubt = refusal == Delivery.Reason.RIGHTS_UNKNOWN
        raise Failure("schedule_rights_unknown" if in_doubt else "schedule_rights_lost")
    return owner


class _History:
    """Reads the feed only as far as the webhooks leave something open."""

    def __init__(self, forge: Forge) -> None:
        self.seen = SeenPush.objects.filter(repository=forge.repository)
        self.feed = pushes.in_the_feed(forge)
        #: Gitea writes the feed with several workers, so a push can be listed ahead of the one that followed it.
        self.passed: dict[str, Push] = {}
        self.visited: set[str] = set()

    def push_of(self, commit: str) -> Push | None:
        """Ask for newer commits first, as a forced push can bring an earlier commit again.

        None if the branch has left the commit since that push, and nothing tells who brought it back.
        """
        row = None if commit in self.visited else self.seen.filter(after=commit).first()
        self.visited.add(commit)
        if row:
            push: Push | None = Push(row.before, row.after, msgspec.convert(row.pusher, User))
            left_for = list(self.seen.filter(before=commit, seen_at__gt=row.seen_at).values_list("after", flat=True))
        else:
            while commit not in self.passed and (older := next(self.feed, None)):
                self.passed.setdefault(older.after, older)
            push = self.passed.pop(commit, None)
            left_for = [each.after for each in self.passed.values() if each.before == commit]
        return push if self.visited.issuperset(left_for) else None


def _is_in(forge: Forge, schedule: ScheduleState, entry: trees.Entry) -> bool | None:
    """None for a bad file that lacks it, as that has left the one before in force.

    A bad file that has it counts, so that whoever mends another part does not become its owner.
    """
    if not entry.is_file or entry.size > MOST_BYTES:
        return None
    content = trees.content(forge, entry)
    try:
        listed = file_check.as_toml(content).get("schedule")
        for table in listed if isinstance(listed, list) else []:
            with suppress(msgspec.ValidationError):
                each = msgspec.convert(table, Schedule)
                if each.name == schedule.name and terms_of(each) == terms_in(schedule):
                    return True
        file_check.parse(content)
    except file_check.BadFile:
        return None
    return False
