from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from samovar.core.models import Worker
from tests.console.routes import routes
from tests.console.world import MARKUP


def test_each_list_takes_the_same_queries_for_more_rows(world, as_root, settings):
    # Without a worker, the page of the index reads each log folder itself.
    Worker.objects.create(host=settings.HOST_ID, queue="jobs", seen_at=timezone.now() + timedelta(hours=1))
    lists = [
        each.path
        for each in routes(world)
        if each.name.endswith(("_changelist", "-list", "_index", "overview", "catalogue"))
    ]
    lists.append("/admin/")

    def cost(path):
        if "capabilit" in path or "catalogue" in path or "memory" in path:
            as_root.get(path)  # these keep definitions and the index in the process
        with CaptureQueriesContext(connection) as queries:
            response = as_root.get(path)
        assert response.status_code == 200, path
        return len(queries), len(response.content)

    as_root.get("/admin/")
    few = {path: cost(path) for path in lists}
    world.grow()
    world.grow()
    more = {path: cost(path) for path in lists}

    assert {path: more[path][0] for path in lists} == {path: few[path][0] for path in lists}
    unchanged = {path for path in lists if more[path][1] == few[path][1]}
    assert len(lists) > 30
    assert {path.split("/")[-2] for path in unchanged} <= {"tenant", "tenants", "instance", "servers"}


def test_a_list_survives_any_query(world, as_root):
    queries = [{"q": "\0'\"%_\\" + "a/" * 5000}, {"q": "9" * 30, "p": "9" * 30, "o": "9.x"}]
    for route in routes(world):
        for query in queries if route.name.endswith("_changelist") else ():
            assert as_root.get(route.path, query).status_code in (200, 302), (route.path, query)


def test_markup_shows_as_text_under_a_policy(furnish, as_root):
    world = furnish(markup=MARKUP)
    escaped = set()
    for route in routes(world):
        if not route.is_rest:
            response = as_root.get(route.path)
            assert "<img src=x" not in response.text and "<b x-init" not in response.text, route.path
            assert "unsafe-inline" not in response["Content-Security-Policy"].split("script-src")[1].split(";")[0]
            escaped |= {route.name} if "&lt;img src=x" in response.text else set()
    assert {
        *("index", "gitea_agent_task_changelist", "gitea_agent_task_change", "gitea_agent_delivery_change"),
        *("memory_search_session_change", "catalogue-tool", "capabilities_approval_change"),
    } <= escaped


@pytest.mark.parametrize(
    ("path", "table", "columns"),
    [
        ("/admin/core/auditevent/?q=task:1", "core_auditevent", "tenant_id=? AND target=?"),
        ("/api/v1/audit/?action=absent", "core_auditevent", "tenant_id=? AND action=?"),
        ("/admin/gitea_agent/task/{task}/change/", "core_auditevent", "tenant_id=? AND target=?"),
        ("/admin/gitea_agent/task/?state__exact=aborted&repository={repository}", "gitea_agent_task", "AND state=?"),
    ],
)
def test_a_rare_value_is_found_by_an_index(world, as_admin, path, table, columns):
    """SQLite has no statistics here, so its plan is the same for a million rows."""
    with CaptureQueriesContext(connection) as queries:
        as_admin.get(path.format(task=world.tasks["failed"].pk, repository=world.repository.pk))
    [*_, query] = [each["sql"] for each in queries if f'FROM "{table}"' in each["sql"]]
    assert columns in str(connection.cursor().execute(f"EXPLAIN QUERY PLAN {query}").fetchall())
