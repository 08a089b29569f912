"""Saving what is stored already says so, and leaves nothing in the audit trail."""

from io import StringIO

import pytest
from django.core.management import call_command
from django.urls import reverse

from gitea_agent.codex import config
from gitea_agent.models import Provider
from gitea_agent.providers import choice
from gitea_agent.repositories.settings import set_tenant_budget
from samovar.core.management.base import operator_in
from samovar.core.models import AuditEvent, User
from samovar.core.notifications.channels import save_channel

UNCHANGED = "Nothing was changed"


def said_by(*command):
    call_command(*command, stderr=(said := StringIO()))
    return said.getvalue()


@pytest.fixture
def by(db, client, settings, tmp_path):
    settings.CODEX_HOME = tmp_path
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


@pytest.mark.parametrize(
    "command", ["notify set team --language zh-hans", "profile set careful --model big", "model set --model big"]
)
def test_a_command(by, command):
    save_channel(None, by=by, name="team", language="en", address="https://hooks.slack.com/services/T0/B0/x")
    assert "Saved" in said_by(*command.split())
    events, providers = AuditEvent.objects.count(), list(Provider.objects.values_list("revision"))

    again = said_by(*command.split())

    assert UNCHANGED in again and "Saved" not in again and AuditEvent.objects.count() == events
    assert list(Provider.objects.values_list("revision")) == providers


def test_a_provider(client, by):
    for said in ("Saved.", UNCHANGED):
        form = client.get(path := reverse("gitea-model")).context["form"]
        shown = {field.name: field.value() for field in form if field.value() is not None}
        assert said in client.post(path, shown | {"model": "big"}, follow=True).text

    assert AuditEvent.objects.filter(action="model.set").count() == 1


def test_undoing_an_edit_by_hand_is_a_change(by):
    said_by("model", "set", "--model", "big")
    config.config_file().write_text('model = "small"\n')

    assert "Saved" in said_by("model", "set", "--model", "big") and config.model() == "big"


def test_a_login_that_drops_the_gateway_is_a_change(by):
    Provider.objects.update_or_create(name="default", defaults={"base_url": "https://llm.example/v1", "key": "s3cret"})

    choice.forget_provider(by=by)

    changes = AuditEvent.objects.get(action="model.set").changes
    assert {"field": "base_url", "old": "https://llm.example/v1", "new": ""} in changes
    assert {"field": "key", "hidden": True} in changes
