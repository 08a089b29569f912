"""The call log, in the console and over REST."""

import re
from dataclasses import replace

import pytest
from django.db import connection

from capabilities import calllog, calls, tasks
from capabilities.capabilities import ping
from capabilities.models import CallRecord
from capabilities.tests.scripted import tool
from samovar.core.models import AuditEvent, User

PAGE, REST = "/admin/capabilities/callrecord/", "/api/v1/calls/"


def test_only_admins_can_tell_a_hidden_tool_from_a_missing_one(browser, admin, api, mcp, member, offer):
    offer(replace(ping, code="payroll", restricted=True), replace(ping, code="theirs", tenants=frozenset({"acme"})))
    ann, client = browser("ann"), mcp("capability:*", user=member("ann"))
    for name in ("payroll", "theirs", "absent"):
        client.call(name)

    def told(reader, **query):
        rows = reader.get(REST, query).json()["results"]
        return [(each["capability"], each["outcome"], each["hiddenTool"]) for each in reversed(rows)]

    def pages(reader):
        return "".join(
            reader.get(path).text for path in [PAGE, *(f"{PAGE}{c.pk}/change/" for c in CallRecord.objects.all())]
        )

    missing = ("", "CAPABILITY_NOT_FOUND", "")
    assert told(ann) == told(ann, outcome="CAPABILITY_NOT_FOUND") == [missing] * 3
    assert told(ann, capability="payroll") == told(ann, outcome="FORBIDDEN") == []
    assert not ann.get(PAGE, {"q": "payroll"}).context["cl"].result_list
    assert not re.search("payroll|theirs", pages(ann))

    assert [hidden for *_, hidden in told(admin)] == ["payroll: FORBIDDEN", "", ""]
    assert re.findall("payroll: FORBIDDEN|theirs", pages(admin)) == ["payroll: FORBIDDEN"] * 2
    assert told(api("operator"))[1][2] == "theirs: TENANT_SCOPE_VIOLATION"


def test_a_call_opens_from_any_tenant_of_those_who_may_see_it(browser, admin, mcp, member):
    ann, bob = browser("ann"), browser("bob")
    member("boss", role="admin", tenant="other")
    member("bob", tenant="other")
    mcp("capability:*", tenant="other", user=member("ann", tenant="other")).call("capability.ping")
    path = f"{PAGE}{CallRecord.objects.get().pk}/change/"
    assert [each.get(path).status_code for each in (admin, ann, bob)] == [200, 200, 302]
    assert len(admin.get(PAGE).context["cl"].result_list) == 1


SEARCHES = {
    PAGE: "tenant",
    f"{PAGE}?q=token:absent": "client",
    f"{PAGE}?token=1": "token",
    f"{PAGE}?q=task:1": "task",
    f"{PAGE}?q={'0' * 32}": "request",
    f"{PAGE}?outcome=TIMEOUT": "outcome",
    REST: "tenant",
    f"{REST}?client=token:absent": "client",
    f"{REST}?capability=absent.tool": "capability",
    f"{REST}?requestId={'0' * 32}": "request",
    f"{REST}?outcome=TIMEOUT": "outcome",
    f"{REST}?taskId=1": "task",
    f"{REST}?tokenId=1": "token",
    f"{REST}?username=absent": "username",
}


@pytest.mark.parametrize("role", ["operator", "admin", "member"])
def test_each_filter_reads_one_range_of_its_index(browser, member, role):
    """SQLite has no statistics, so it plans an empty table as it does a full one. PostgreSQL goes by its own."""
    reader = browser("ann", role="member" if role == "member" else "admin")
    member("ann", role="admin", tenant="other")
    User.objects.filter(username="ann").update(is_superuser=role == "operator")
    queries = []

    def note(execute, sql, parameters, *rest):
        if sql.startswith("SELECT") and "capabilities_callrecord" in sql:
            queries.append((sql, parameters))
        return execute(sql, parameters, *rest)

    for path, index in SEARCHES.items():
        queries.clear()
        with connection.execute_wrapper(note):
            assert reader.get(path).status_code == 200
        [(sql, parameters)] = queries
        assert len(re.findall('"tenant_id" (=|IN)', sql)) == 1, path
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                [(*_, step)] = cursor.execute(f"EXPLAIN QUERY PLAN {sql}", parameters).fetchall()  # so, no sort
            wanted = {"user", index} - {"tenant"} if role == "member" else {index}
            assert re.search(r"USING INDEX calls_by_(\w+)", step)[1] in wanted, (path, step)


@pytest.mark.parametrize(
    ("table", "paths", "indexes"),
    [
        ("capabilities_callrecord", [PAGE, REST], {"capability", "username", "user", "client"}),
        (
            "core_auditevent",
            ["/admin/core/auditevent/", "/api/v1/audit/"],
            {"action", "actor", "username", "target_name", "user"},
        ),
    ],
)
def test_a_search_for_a_name_merges_its_indexes_and_stops_early(admin, table, paths, indexes):
    queries = []

    def note(execute, sql, parameters, *rest):
        if "UNION" in sql and table in sql:
            queries.append((sql, parameters))
        return execute(sql, parameters, *rest)

    with connection.execute_wrapper(note):
        assert [admin.get(path, {"q": "absent"}).status_code for path in paths] == [200, 200]
    assert len(queries) == 2
    for sql, parameters in queries if connection.vendor == "sqlite" else ():
        with connection.cursor() as cursor:
            steps = cursor.execute(f"EXPLAIN QUERY PLAN {sql}", parameters).fetchall()
        # The outermost query may sort the few pages of rows that the union gives it.
        plan = "\n".join(step for _, parent, _, step in steps if parent or "ORDER BY" not in step)
        assert indexes <= set(re.findall(r"INDEX \w+?_by_(\w+)", plan)), plan
        assert "SCAN" not in plan and "TEMP B-TREE" not in plan and "(tenant_id=?)" not in plan, plan


def test_the_audit_trail_forgets_old_calls_and_no_change(behind_hub, operator, clock, settings, monkeypatch):
    monkeypatch.setattr(calllog, "_PRUNED_AT_ONCE", 2)
    behind_hub("crm", tool("echo"))
    for _ in range(5):
        calls.invoke(operator, "crm.echo", {})
    invoked, changes = (
        AuditEvent.objects.filter(action=calllog.INVOKED),
        AuditEvent.objects.exclude(action=calllog.INVOKED),
    )
    kept = list(changes)

    clock.advance(days=settings.CALL_AUDIT_DAYS - 1)
    tasks.prune()
    assert invoked.count() == 5
    invoked.filter(pk=invoked.last().pk).update(created_at=clock.now)
    clock.advance(days=2)
    tasks.prune()
    assert invoked.count() == 1 and kept and list(changes.all()) == kept
