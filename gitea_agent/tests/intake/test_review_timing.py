"""Moments that decide an automatic review, and that a real Gitea cannot be made to hit."""

from datetime import timedelta

import pytest
from django.utils import timezone

from gitea_agent.forge.objects import Repo
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import review_starts, watching
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Repository, WatchedPull

pytestmark = pytest.mark.offline


def test_a_poll_counts_the_last_push_though_gitea_stamped_the_repository_a_second_later(repository):
    started = timezone.now()
    noted_at = started.replace(microsecond=0) - timedelta(minutes=1)
    Repository.objects.update(reviews_since=started)
    forge = Forge(repository)
    forge.repo = Repo("acme", "widget", updated_at=noted_at + timedelta(seconds=1))

    watching.note_changes(forge, [], started)

    assert noted_at - timedelta(seconds=5) < Repository.objects.get().reviews_since <= noted_at


@pytest.mark.parametrize(("minutes_ago", "waits"), [(0, True), (6, False)])
def test_a_look_waits_a_while_for_a_mention_that_is_being_looked_up(repository, monkeypatch, minutes_ago, waits):
    asked = []

    def timeline(forge, number):
        asked.append(number)
        raise Failure("gitea_unavailable")

    monkeypatch.setattr(Forge, "whole_timeline", timeline)
    Repository.objects.update(reviews_since=(now := timezone.now()))
    watch = repository.watched_pulls.create(number=7, look_at=now)
    repository.deliveries.create(tenant=repository.tenant, instance=repository.instance, key="opened", number=7)
    repository.deliveries.update(outcome=Delivery.Outcome.PENDING, created_at=now - timedelta(minutes=minutes_ago))

    review_starts.look(watch.pk)

    assert asked == ([] if waits else [7]) and WatchedPull.objects.get().look_at > now
