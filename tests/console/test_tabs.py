"""Two tabs: each keeps its tenant, and neither undoes what the other saved."""

import re

import pytest
from django.test import Client

from gitea_agent.models import Repository, TenantBudget
from samovar.core.models import Membership, User
from tests.console.forms import form_of, forms_on
from tests.console.routes import pages

BROWSER = {"Accept": "text/html,*/*"}
STALE = "changed after the page was opened"


def test_every_link_and_form_stays_in_its_pages_tenant(furnish, as_root):
    # An account and its password belong to no tenant.
    paths = {name: path for name, path in pages(furnish("other")).items() if not re.search("account|password", name)}
    shown = 0
    for path in paths.values():
        page = as_root.get(path.replace("/admin/", "/admin/t/other/"), headers=BROWSER)
        if page.status_code == 403:
            continue
        shown += 1
        assert page.status_code == 200, path
        assert not re.findall(r'="/admin/(?!t/other/)[^"]*', page.text), path
        assert all(form.get("_tenant") == ["other"] for form in forms_on(page)), path
    assert shown > 50
    assert as_root.get("/admin/", headers=BROWSER).url == "/admin/t/default/"


def test_a_tab_keeps_its_tenant_when_another_tab_chooses(as_root, member):
    member("wei.li", tenant="other")  # with a dot, which no CSRF token has
    members = as_root.get("/admin/core/membership/", headers=BROWSER, follow=True)
    assert as_root.post("/admin/t/default/tenant/", {"tenant": "other"}).url == "/admin/t/other/"

    assert "wei.li" not in as_root.get(members.redirect_chain[-1][0]).text
    add = re.search(r'href="([^"]+/membership/add/)"', members.text)[1]
    as_root.post(add, {"username": "new", "role": "member", "password": "correct horse 9"})
    assert Membership.objects.get(user__username="new").tenant.slug == "default"
    assert as_root.get("/admin/", headers=BROWSER).url == "/admin/t/other/"


def test_an_old_link_leads_to_the_address_in_its_rows_tenant(furnish, as_root):
    rows = {
        name: path for name, path in pages(furnish("other")).items() if name.endswith(("task_change", "session_change"))
    }
    assert len(rows) == 2
    for path in rows.values():
        as_root.post("/admin/tenant/", {"tenant": "default"})
        opened = as_root.get(f"{path}?seq=1", headers=BROWSER, follow=True)
        assert opened.redirect_chain == [(path.replace("/admin/", "/admin/t/other/") + "?seq=1", 302)]
        assert opened.status_code == 200


def test_an_address_opens_no_tenant_and_tells_of_none(member, client):
    member("wei", tenant="closed")
    client.force_login(member("ann", role="admin"))
    for slug in ("closed", "missing"):
        path = f"/admin/t/{slug}/core/membership/"
        assert client.get(path).status_code == client.post(f"{path}add/").status_code == 404
        assert Client().get(path).url == f"/admin/login/?next={path}"


def test_a_stale_user_form_does_not_bring_back_an_operator(as_root):
    wei = User.objects.create_superuser("wei")
    path = f"/admin/core/user/{wei.pk}/change/"
    form = form_of(as_root.get(path), "email")
    as_root.post(path, {name: value for name, value in form.items() if not name.startswith("is_")})

    refused = as_root.post(path, form | {"email": "wei@example.com"})
    assert STALE in refused.text
    state = User.objects.filter(pk=wei.pk).values_list("is_active", "is_superuser", "email")
    assert state.get() == (False, False, "")

    as_root.post(path, form_of(refused, "email"))
    assert state.get() == (False, False, "wei@example.com")


@pytest.mark.parametrize(
    ("page", "newer", "other"),
    [
        ("gitea_agent_repository_change", {"allowed_users": ["eve"]}, {"label": ["robot"]}),
        ("capabilities_group_change", {"members": ["wei"]}, {"name": ["renamed"]}),
        ("capabilities_agentprofile_change", {"built_in": ["gitea.reply"]}, {"model": ["large"]}),
        ("core_membership_change", {"role": ["member"]}, {}),
        ("gitea-budget", {"daily_tasks": ["5"]}, {"daily_tokens": ["1000"]}),
        ("gitea-model", {"model": ["large"]}, {"context_window": ["1000"]}),
        ("memory_search_session_change", {"audiences": ["tenant", "repository"], "repository": None}, {}),
    ],
)
def test_a_stale_form_undoes_nothing_and_keeps_what_was_typed(world, as_root, page, newer, other):
    path, field, buttons = pages(world)[page], next(iter(newer)), {"save": "", "action": "share", "confirmed": "yes"}
    newer = {name: value or [world.project.remote] for name, value in newer.items()}
    form = form_of(as_root.get(path), field) | buttons
    for _double_click in range(2):
        assert as_root.post(path, form | newer).status_code == 302

    refused = as_root.post(path, form | other)
    assert STALE in refused.text
    assert as_root.post(path, form_of(refused, field) | buttons).status_code == 302
    assert (newer | other).items() <= form_of(as_root.get(path), field).items()


def test_a_form_that_showed_no_stored_row_is_stale_too(as_root, tenant):
    form = form_of(as_root.get("/admin/gitea_agent/budget/"), "daily_tasks")
    TenantBudget.objects.create(tenant=tenant, daily_tasks=5)
    assert STALE in as_root.post("/admin/gitea_agent/budget/", form).text


def test_credentials_do_not_go_to_an_address_that_was_set_since(world, as_root):
    path = pages(world)["capabilities_upstream_settings"]
    form = form_of(as_root.get(path), "secrets")
    assert as_root.post(path, form | {"url": f"{world.server.url}?other"}).status_code == 302
    assert STALE in as_root.post(path, form | {"secrets": "X-Key: for-the-first"}).text


def test_a_stale_resume_does_not_switch_a_disabled_repository_on(world, as_root):
    path, rows = pages(world)["gitea_agent_repository_change"], Repository.objects.filter(pk=world.repository.pk)
    rows.update(status="paused")
    form = form_of(as_root.get(path), "key") | {"control": "resume"}
    rows.update(status="disabled")

    assert STALE in as_root.post(path, form).text and rows.get().status == "disabled"
