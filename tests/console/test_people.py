"""Sign-in with a password, members, and the choice of tenant."""

from datetime import timedelta
from functools import partial

import pytest
from django.db.models import F
from django.test import Client

from samovar.core.models import AuditEvent, Membership, SignInAttempt, User
from samovar.core.signin.password import LIMITS, WINDOW_MINUTES

PASSWORD = "correct horse 9"


@pytest.fixture
def ann(member):
    user = member("ann", role="admin")
    user.set_password(PASSWORD)
    user.save()
    return user


def sign_in(password, username="ann", address="127.0.0.1", **more):
    return Client().post("/admin/login/", {"username": username, "password": password, **more}, REMOTE_ADDR=address)


def test_sign_in_leads_on_to_a_page_of_this_site_alone(ann):
    assert sign_in(PASSWORD, next="/oauth/authorize?state=1").url == "/oauth/authorize?state=1"
    assert sign_in(PASSWORD, next="//elsewhere.example/").url == "/admin/"


def test_wrong_passwords_are_throttled_without_locking_the_owner_out(ann):
    for _ in range(LIMITS["pair"]):
        refused = sign_in("wrong")
        assert "is wrong" in refused.text and 'value="ann"' in refused.text
    for _ in range(LIMITS["name"]):
        assert "Too many wrong passwords" in sign_in(PASSWORD).text
    assert sign_in(PASSWORD, address="127.0.0.2").status_code == 302

    SignInAttempt.objects.update(created_at=F("created_at") - timedelta(minutes=WINDOW_MINUTES))
    assert sign_in(PASSWORD).status_code == 302


def test_guesses_from_many_addresses_and_at_many_names_are_throttled(ann, monkeypatch):
    monkeypatch.setitem(LIMITS, "name", 3)
    monkeypatch.setitem(LIMITS, "address", 3)
    for number in range(3):
        sign_in("wrong", address=f"127.0.1.{number}")
        sign_in("wrong", username=f"typed-a-password-{number}")
    assert "Too many" in sign_in(PASSWORD, address="127.0.1.9").text
    assert "Too many" in sign_in("wrong", username="another").text
    assert "typed" not in str(list(SignInAttempt.objects.values()))


@pytest.mark.parametrize(
    ("proxies", "counted"), [(0, "127.0.0.1"), (1, "127.0.0.3"), (2, "127.0.0.2"), (5, "127.0.0.2")]
)
def test_a_forwarded_address_counts_only_behind_a_proxy(ann, client, settings, proxies, counted):
    settings.PROXIES = proxies
    wrong = {"username": "ann", "password": "wrong"}
    client.post("/admin/login/", wrong, headers={"X-Forwarded-For": "127.0.0.2, 127.0.0.3"})
    assert SignInAttempt.objects.get().address == counted


def test_someone_in_no_tenant_is_told_what_to_ask_for(ann, client):
    ann.memberships.all().delete()
    page = client.post("/admin/login/", {"username": "ann", "password": PASSWORD}, follow=True)
    assert "not yet a member of any tenant" in page.text


def test_an_admin_adds_a_member_but_never_sets_an_existing_users_password(ann, member, client):
    client.force_login(ann)
    existing = f"existing_{member('wei', tenant='other').pk}"

    def add(**fields):
        return client.post("/admin/core/membership/add/", {"role": "admin", **fields})

    for fields, at_fault in [
        ({"username": "wei", "password": PASSWORD}, [existing]),
        ({"username": "wei"}, [existing]),
        ({"username": "nobody"}, ["username"]),
        ({"username": "new", "password": "12345678"}, ["password"]),
        ({"username": "two words", "password": PASSWORD}, ["username", "password"]),  # a secret is asked for again
    ]:
        refused = add(**fields)
        assert list(refused.context["form"].errors) == at_fault
        assert f'value="{fields["username"]}"' in refused.text and PASSWORD not in refused.text
    assert not User.objects.get(username="wei").has_usable_password()
    assert User.objects.count() == 2

    assert "wei is an existing person" in add(username=" wei ", existing_0="on").text
    add(username="wei", **{existing: "on"})
    add(username="new", password=PASSWORD)
    assert sign_in(PASSWORD, username="new").status_code == 302
    wei = Membership.objects.get(user__username="wei", tenant__slug="default")
    client.post(f"/admin/core/membership/{wei.pk}/change/", {"remove": "", "confirmed": "yes"})
    assert AuditEvent.objects.values_list("action", "actor").last() == ("member.removed", "user:ann")
    assert [each.tenant.slug for each in wei.user.memberships.all()] == ["other"]


def test_the_role_follows_the_chosen_tenant(ann, member, client):
    member("ann", role="member", tenant="other")
    member("wei", tenant="closed")
    client.force_login(ann)
    assert "/admin/t/default/gitea_agent/task/" in client.get("/admin/").text

    assert client.post("/admin/tenant/", {"tenant": "closed"}).status_code == 404
    home = client.post("/admin/tenant/", {"tenant": "other"}, follow=True)

    assert "/gitea_agent/task/" not in home.text and "closed" not in home.text
    assert client.get("/admin/core/membership/add/").status_code == 403
    assert client.get("/admin/core/membership/").status_code == 403


def test_an_operator_cannot_lock_themselves_out(root, as_root):
    assert as_root.post(f"/admin/core/user/{root.pk}/change/", {"username": "admin"}).status_code == 302
    root.refresh_from_db()
    assert root.is_active and root.is_superuser


def test_adding_a_member_again_does_not_demote_them(ann, as_root):
    refused = as_root.post("/admin/core/membership/add/", {"username": "ann", "role": "member"})
    assert "already" in refused.context["form"].errors["username"][0]
    assert Membership.objects.get().role == "admin"


def test_a_form_acts_in_the_tenant_that_it_was_shown_in(as_root, member, client):
    fields = {"username": "wei", "role": "admin", f"existing_{member('wei', tenant='other').pk}": "on"}
    assert 'name="_tenant" value="default"' in as_root.get("/admin/core/membership/add/").text
    as_root.post("/admin/tenant/", {"tenant": "other"})

    as_root.post("/admin/core/membership/add/", {"_tenant": "default", **fields})

    assert dict(Membership.objects.values_list("tenant__slug", "role")) == {"default": "admin", "other": "member"}
    client.force_login(User.objects.get(username="wei"))
    assert client.post("/admin/core/membership/add/", {"_tenant": "missing"}).status_code == 404


def test_a_pages_script_acts_in_the_tenant_that_the_page_shows(as_root, member, client):
    wei = member("wei", tenant="other")
    as_root.post("/admin/tenant/", {"tenant": "other"})
    shown = {"headers": {"X-Console-Tenant": "default"}}

    assert as_root.get("/api/v1/members/", **shown).json()["results"] == []
    assert len(as_root.get("/api/v1/members/").json()["results"]) == 1
    client.force_login(wei)
    assert client.get("/api/v1/overview/", **shown).status_code == 403


def test_opening_a_row_chooses_its_tenant_unless_the_address_names_it(as_root, member):
    row = member("wei.li", tenant="other").memberships.get()  # with a dot, which no CSRF token has
    as_root.get(f"/admin/t/other/core/membership/{row.pk}/change/")
    assert "wei.li" not in as_root.get("/admin/core/membership/").text
    as_root.get(f"/admin/core/membership/{row.pk}/change/")
    assert "wei.li" in as_root.get("/admin/core/membership/").text


def test_what_the_operator_does_to_the_machine_is_not_in_a_tenants_trail(api, ann, client):
    operator = api("operator")
    operator.post("/api/v1/tenants/", {"slug": "zebra"})
    operator.post("/api/v1/users/", {"username": "zebra"})
    client.force_login(ann)

    assert [row["targetName"] for row in operator.get("/api/v1/audit/").json()["results"]].count("zebra") == 2
    assert "zebra" not in client.get("/api/v1/audit/").text
    row = AuditEvent.objects.get(action="tenant.added")
    assert "zebra" not in client.get(f"/admin/core/auditevent/{row.pk}/change/", follow=True).text


def test_the_operator_changes_a_user_and_frees_their_gitea_account(api, root, as_root):
    operator = api("operator", user=root)
    path = f"/api/v1/users/{operator.post('/api/v1/users/', {'username': 'wei'}).json()['id']}/"
    wei = User.objects.get(username="wei")
    assert operator.patch(path, {"password": "1234"}).json()["errorCode"] == "invalid_password"
    assert operator.patch(path, {"password": PASSWORD, "isOperator": True}).json()["isOperator"]
    assert sign_in(PASSWORD, "wei").status_code == 302
    assert operator.patch(f"/api/v1/users/{root.pk}/", {"isActive": False}).status_code == 409

    by_rest = partial(operator.post, f"{path}unlink/")
    by_page = partial(as_root.post, f"/admin/core/user/{wei.pk}/change/", {"username": "wei", "unlink": "on"})
    for unlink in (by_rest, by_page):
        wei.socialaccount_set.create(provider="http://git", uid="7", extra_data={"login": "w"})
        assert operator.get(path).json()["giteaAccounts"] == ["w http://git"]
        unlink()
        assert operator.get(path).json()["giteaAccounts"] == []


def test_a_change_of_ones_own_password_is_audited(ann, client):
    client.force_login(ann)
    new = dict.fromkeys(["new_password1", "new_password2"], "battery staple 8")
    for old in ("wrong", PASSWORD):
        client.post("/admin/password_change/", {"old_password": old, **new})
    assert AuditEvent.objects.get(action="user.password_changed").actor == "user:ann"


def test_a_refusal_is_in_the_readers_language_and_asks_for_the_secret_again(as_root):
    fields = {"base_url": "gateway", "key": "the-models-key", "tools": "mcp"}
    refused = as_root.post("/admin/gitea_agent/model/", fields, headers={"Accept-Language": "zh-CN"})
    errors = refused.context["form"].errors
    assert errors["base_url"][0].startswith("地址无效") and "key" in errors and "the-models-key" not in refused.text
