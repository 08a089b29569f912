"""The tokens that an admin made for others end with that admin's rights."""

from importlib import import_module
from io import StringIO
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection

from samovar.core.identity import caller_for_token, caller_for_user
from samovar.core.models import Token
from samovar.core.tokens import create_token, rotate_token
from tests.console.forms import form_of

NOTICE = "finds the sessions that admins find"


def command(*arguments):
    said = StringIO()
    call_command(*arguments, stdout=StringIO(), stderr=said)
    return said.getvalue()


def live():
    return set(Token.objects.filter(revoked_at=None).values_list("name", flat=True))


@pytest.fixture
def ann(member, tenant, operator):
    """She made "ci", made "child" with it, and holds the secret of "rotated". "others" is not hers."""
    user = member("ann", role="admin")
    by = caller_for_user(user, tenant)
    create_token("child", ["admin"], by=caller_for_token(create_token("ci", ["admin"], by=by)[1]))
    for name in ("others", "rotated"):
        create_token(name, ["admin"], by=operator)
    rotate_token("rotated", by=by)
    user.member_id, user.ci = user.memberships.get().pk, Token.objects.get(name="ci").pk
    return user


@pytest.mark.parametrize("change", [{"remove": ""}, {"role": "member"}, {"is_active": []}])
def test_the_page_lists_them_ticked(ann, as_root, change):
    path = (
        f"/admin/core/user/{ann.pk}/change/"
        if "is_active" in change
        else f"/admin/core/membership/{ann.member_id}/change/"
    )
    assert as_root.post(path, form_of(as_root.get(path), "revoke")).status_code == 302
    form = form_of(as_root.get(path), "revoke")
    assert len(form["revoke"]) == 3
    form["revoke"].remove(str(ann.ci))

    page = as_root.post(path, form | change, follow=True)
    if "is_active" not in change:
        assert "ann is the last admin" in page.text and len(live()) == 4
        page = as_root.post(path, form_of(page, "confirmed"), follow=True)
    assert "revoked: child, rotated" in page.text
    assert live() == {"ci", "others"}


def test_the_command_lists_and_revokes_them(ann):
    assert "existing user ann has the role admin" in command("user", "add", "ann")
    with pytest.raises(CommandError, match="not one that this would revoke"):
        command("user", "remove", "ann", "--keep-token", "others")
    said = command("user", "remove", "ann", "--keep-token", "ci")
    assert "Revoked the token child" in said and "Kept the token ci" in said
    assert live() == {"ci", "others"}


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("delete", "members/{0.member_id}", None),
        ("put", "members/{0.member_id}", {"role": "member"}),
        ("patch", "users/{0.pk}", {"isActive": False}),
    ],
)
def test_rest_lists_and_revokes_them(ann, api, method, path, body):
    rest = api("operator")
    assert rest.get(f"/api/v1/tokens/{ann.ci}/").json()["madeBy"] == "ann"
    made = getattr(rest, method)(f"/api/v1/{path.format(ann)}/?keepToken={ann.ci}", body).json()["madeTokens"]
    assert {each["name"]: bool(each["revokedAt"]) for each in made} == {"child": True, "ci": False, "rotated": True}
    assert live() - {rest.token.name} == {"ci", "others"}


def test_an_older_homes_makers_are_found_in_the_audit_trail(ann):
    Token.objects.update(made_by=None)
    migration = import_module("samovar.core.migrations.0008_find_token_makers")
    migration.find_makers(apps, SimpleNamespace(connection=connection))
    assert set(Token.objects.filter(made_by=ann).values_list("name", flat=True)) == {"ci", "child", "rotated"}


@pytest.mark.parametrize("user", ["", "admin"])
def test_each_door_says_what_a_token_without_a_user_finds(as_root, api, user):
    fields = {"scopes": ["memory:read"], "user": user}
    said = [
        command("token", "create", "a", "--scope", "memory:read", *(["--user", user] if user else [])),
        api("operator").post("/api/v1/tokens/", fields | {"name": "b", "user": user or None}).json()["notice"],
        as_root.post("/admin/core/token/add/", fields | {"name": "c"}).text,
    ]
    assert [NOTICE in each for each in said] == [not user] * 3
