"""Rights end with what they were given for, and limits hold at their edges."""

import json

import pytest
from django.utils import timezone

from capabilities.kernel import execution
from capabilities.kernel.documents import for_review
from capabilities.kernel.errors import NotStarted
from capabilities.kernel.schemas import check_references
from capabilities.models import AgentProfile, Approval, Group, Upstream
from capabilities.upstreams import actions
from capabilities.upstreams.target import Target
from samovar.core.errors import Forbidden, SamovarError
from samovar.core.identity import caller_for_user
from samovar.core.management.base import operator_in
from samovar.core.models import Token
from samovar.core.people import add_member, remove_member
from samovar.core.tokens import create_token, rotate_token


@pytest.mark.parametrize("scope", ["memory:read", "memory:write", "admin"])
def test_an_admin_gets_no_token_for_the_sessions_of_another(member, tenant, scope):
    ann, bob = member("ann", role="admin"), member("bob", role="admin")
    by = caller_for_user(ann, tenant)
    create_token("own", [scope], by=by, user=ann)
    create_token("bobs", [scope], by=operator_in("default"), user=bob)
    with pytest.raises(Forbidden, match="another user's sessions"):
        create_token("more", [scope], by=by, user=bob)
    with pytest.raises(Forbidden, match="another user's sessions"):
        rotate_token("bobs", by=by)


def test_a_name_from_gitea_can_be_added_but_not_made(member):
    by = operator_in("default", create=True)
    with pytest.raises(SamovarError, match="Names with @"):
        add_member("bob@git.example.com", "member", "correct horse 9", by=by)
    bob = member("bob@git.example.com", tenant="other")
    assert add_member(bob.username, "member", by=by).user == bob


def test_a_removed_member_loses_tokens_and_groups_in_that_tenant_alone(member):
    for slug in ("default", "other"):
        ann, by = member("ann", tenant=slug), operator_in(slug)
        create_token(slug, ["capability:*"], by=by, user=ann)
        Group.objects.create(tenant_id=by.tenant_id, name=slug).members.add(ann)
    remove_member(ann, by=by)
    assert [Token.objects.get(revoked_at=None).name, ann.tool_groups.get().name] == ["default", "default"]


@pytest.mark.parametrize(
    ("reach", "shown"),
    [
        ({"url": "https://crm.example/s/opensesame/mcp"}, "https://crm.example/…"),
        ({"url": "https://crm.example/mcp?k=opensesame"}, "https://crm.example/mcp …"),
        ({"command": "crm -k opensesame"}, "crm …"),
        ({"command": "crm --k=opensesame"}, "crm …"),
    ],
)
def test_a_key_in_an_address_is_neither_shown_nor_quoted(reach, shown):
    upstream = Upstream(**reach)
    assert (upstream.address, Target.of(upstream).scrub("no opensesame")) == (shown, "no [masked]")


def test_approvals_and_profiles_do_not_pass_to_another_server(tenant, monkeypatch):
    monkeypatch.setattr(actions, "refresh", lambda upstream: upstream)
    by, now = operator_in(tenant.slug), timezone.now()
    upstream = Upstream.objects.create(tenant=tenant, name="crm", command="one")
    profile = AgentProfile.objects.create(tenant=tenant, name="p", capabilities=["crm.*", "crm.a", "crm2.a"])
    for code, state in [("crm.a", "pending"), ("crm.a", "approved"), ("crm.a", "running"), ("crm2.a", "approved")]:
        Approval.objects.create(tenant=tenant, capability=code, state=state, created_at=now, expires_at=now)
    expired = Approval.objects.filter(state="expired")
    for command, count in [("one", 0), ("two", 2)]:
        actions.prepare(upstream, by=by, command=command)
        actions.save(upstream, by=by)
        assert expired.count() == count
    Approval.objects.filter(state="running").update(state="approved")
    actions.remove(upstream, by=by)
    profile.refresh_from_db()
    assert (expired.count(), profile.capabilities) == (3, ["crm2.a"])


def test_many_lanes_together_cannot_take_every_thread(settings):
    settings.CAPABILITY_CONCURRENCY = 2
    room = execution.Lanes()
    leaves = [room.enter(lane) for lane in "abcdef"]
    with pytest.raises(NotStarted, match="busy"):
        room.enter("g")
    leaves[0]()
    room.enter("g")


@pytest.mark.parametrize("name", ["$defs", "definitions"])
def test_a_property_counts_towards_the_expansion_whatever_its_name(name):
    links = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(30)}
    with pytest.raises(Exception, match="expand to more than"):
        check_references({"properties": {name: {"$ref": "#/$defs/d0"}}, "$defs": links})


def test_characters_that_draw_nothing_are_spelled_out_for_review():
    text = json.dumps("a\u034f\u115f\u180b\u2800\u3164\ufe0f\uffa0\U000e0100")
    assert (for_review(text), for_review('"茶"')) == (text, '"茶"')
