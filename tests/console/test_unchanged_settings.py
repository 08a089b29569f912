"""Saving what is stored already says so, and leaves nothing in the audit trail."""

import pytest
from django.urls import reverse

from gitea_agent.models import Provider
from gitea_agent.providers import choice
from gitea_agent.repositories.settings import set_tenant_budget
from samovar.core.management.base import operator_in
from samovar.core.models import AuditEvent, User
from samovar.core.notifications.channels import save_channel

UNCHANGED = "Nothing was changed"


@pytest.fixture
def by(db, client):
    client.force_login(User.objects.create_superuser("root"))
    return operator_in("default", create=True)


def test_a_channel(client, by):
    form = {"name": "team", "events": ["failure"], "language": "en"}
    channel = save_channel(None, by=by, address="https://hooks.slack.com/services/T0/B0/x", **form)
    path = f"/admin/core/channel/{channel.pk}/change/"

    assert UNCHANGED in client.post(path, form, follow=True).text
    assert "The channel is saved." in client.post(path, form | {"name": "ops"}, follow=True).text
    assert AuditEvent.objects.filter(action="channel.changed").count() == 1


def test_a_budget(client, by):
    for said in ("Saved.", UNCHANGED):
        assert said in client.post(reverse("gitea-budget"), {"daily_tasks": 5}, follow=True).text
    set_tenant_budget({"daily_tasks": 5}, by=by)

    assert AuditEvent.objects.filter(action="budget.changed").count() == 1


def test_a_login_that_drops_the_gateway_is_a_change(by):
    Provider.objects.update_or_create(name="default", defaults={"base_url": "https://llm.example/v1", "key": "s3cret"})

    choice.forget_provider(by=by)

    changes = AuditEvent.objects.get(action="model.set").changes
    assert {"field": "base_url", "old": "https://llm.example/v1", "new": ""} in changes
    assert {"field": "key", "hidden": True} in changes
