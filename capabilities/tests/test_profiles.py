"""A profile's built-in tools."""

import json
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from capabilities import calls, catalogue
from capabilities.models import AgentProfile
from capabilities.models.profiles import BUILT_IN, built_in_codes, scopes_for
from samovar.core.identity import Binding, caller_for_token
from samovar.core.tokens import create_bound_token


@pytest.fixture
def task(tenant):
    """The caller of a task whose profile, as in an older home, lists one built-in tool."""
    profile = AgentProfile.objects.create(tenant=tenant, name="old", capabilities=["gitea.reply"])
    about = {"binding": Binding(0, 0, 0, profile.pk), "expires_at": timezone.now() + timedelta(hours=1)}
    return caller_for_token(create_bound_token("task", scopes_for(BUILT_IN), tenant_id=tenant.pk, **about)[1])


def missing(task):
    return set(built_in_codes()) - {tool.code for tool in catalogue.visible_to(task)}


def test_a_denied_tool_is_gone_at_the_next_call_whatever_is_granted(task, command):
    assert {"gitea.propose_change", "memory.read"} < set(built_in_codes()) and not missing(task)
    command("grant", "add", "gitea.*", "--profile", "old")
    command("profile", "set", "old", "--deny", "gitea.propose_change", "memory.*")

    assert missing(task) == {"gitea.propose_change", "memory.search", "memory.read"}
    assert calls.invoke(task, "gitea_propose_change", {"title": "x"}).error_code == "CAPABILITY_NOT_FOUND"
    assert "profile denies it" in command("capabilities", "explain", "memory.read", "--profile", "old").out
    assert json.loads(command("profile", "list", "--json").out)[0]["denied"] == ["gitea.propose_change", "memory.*"]

    command("profile", "set", "old", "--deny")
    assert not missing(task)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--deny", "gitea.propose"], "not a built-in tool"),
        (["--deny", "capability.ping"], "not a built-in tool"),
        (["--deny", "gitea.*", "--allow", "gitea.review"], "both allowed and denied"),
    ],
)
def test_a_denial_that_would_not_hold_is_refused(command, options, cause):
    with pytest.raises(CommandError, match=cause):
        command("profile", "set", "new", *options)


def test_the_forms_boxes_are_the_tools_that_a_task_gets(task, admin, command):
    command("profile", "set", "old", "--deny", "memory.*")
    path = f"/admin/capabilities/agentprofile/{task.binding.profile_id}/change/"
    form = admin.get(path).context["form"]
    ticked = form["built_in"].value()
    assert set(ticked) == set(built_in_codes()) - missing(task)
    assert not [code for code, _ in form.fields["capabilities"].choices if code.startswith(("gitea.", "memory."))]

    admin.post(path, {"name": "old", "built_in": [code for code in ticked if code != "gitea.review"]})
    assert missing(task) == {"gitea.review", "memory.search", "memory.read"}
    assert AgentProfile.objects.get().denied == ["gitea.review", "memory.*"]
