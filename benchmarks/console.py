"""Every page of the console and every REST list, with 100 tasks and calls, and with 100,000 tasks and 1,000,000 calls.

    .venv/bin/python -m benchmarks.console

All rows are in one tenant and in the last 14 days, which is the worst case. Each task has a conversation, a delivery
and ten audit events. The two SQLite databases take turns in one process, and a page's cost is its median CPU time.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import django

SMALL, LARGE = (100, 100), (100_000, 1_000_000)
REPOSITORIES = 5
ROUNDS = 5
GOAL = 3

TASKS, DELIVERIES, CALLS, AUDIT = (
    f"/admin/{name}/"
    for name in ("gitea_agent/task", "gitea_agent/delivery", "capabilities/callrecord", "core/auditevent")
)
NARROWED = [
    *(f"{TASKS}?{query}" for query in ("state__exact=failed", "state__exact=aborted", "repository=2", "p=2")),
    *(f"{TASKS}?{query}" for query in ("q=%2341", "q=rounded", "q=absent", "state__exact=aborted&repository=2")),
    *(f"{DELIVERIES}?{query}" for query in ("outcome__exact=held", "repository=2", "q=%2341", "q=absent")),
    *(f"{CALLS}?{query}" for query in ("outcome=TIMEOUT", "q=absent.tool", "q=token:absent", "p=2")),
    *(f"{CALLS}?{query}" for query in ("q=ann", "q=client7", "q=tool.number3", "q=ann&p=2", "token=7", "token=99")),
    *(f"{AUDIT}?{query}" for query in ("q=task:1", "q=absent", "q=ann", "q=client7", "q=acme/shop%2341", "q=token:7")),
    *(f"/api/v1/{log}/?{query}" for log in ("audit", "calls") for query in ("q=ann", "q=absent", "tokenId=99")),
    *(f"/api/v1/gitea/tasks/?{query}" for query in ("state=aborted", "number=41", "repository=acme/shop1")),
]


def copy_rows(model, count, **columns):
    """Bring the table to ``count`` rows, with copies of its first. A column's SQL may use the copy's number, ``n``."""
    from django.db import connection

    names = [field.column for field in model._meta.concrete_fields if not field.primary_key]
    first, table = model.objects.count() + 1, model._meta.db_table
    values = ", ".join(columns.get(name, f'model."{name}"') for name in names)
    if first <= count:
        connection.connection.execute(
            f"""WITH RECURSIVE copies(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM copies WHERE n < {count})
            INSERT INTO {table} ("{'", "'.join(names)}")
            SELECT {values} FROM copies, (SELECT * FROM {table} ORDER BY id LIMIT 1) AS model"""
        )


def fill(tasks, calls):
    from django.db import connection, transaction

    from capabilities.models import CallRecord
    from gitea_agent.models import Conversation, Delivery, Task
    from samovar.core.models import AuditEvent

    def when(count):
        return f"datetime('now', ((n - {count}) * {13 * 86400 / count}) || ' seconds')"

    place = {"repository_id": f"n % {REPOSITORIES} + 1", "number": "1000 + n"}
    state = "CASE n % 20 WHEN 0 THEN 'failed' WHEN 1 THEN 'cancelled' WHEN 2 THEN 'waiting_user' ELSE 'succeeded' END"
    unique = "lower(hex(randomblob(16)))"
    with transaction.atomic(), connection.cursor() as cursor:
        copy_rows(Conversation, tasks, **place)
        times = {"created_at": when(tasks), "finished_at": f"datetime({when(tasks)}, '60 seconds')"}
        copy_rows(Task, tasks, **place, **times, conversation_id="n", uuid=unique, trigger_key=unique, state=state)
        copy_rows(Delivery, tasks, **place, key=unique, task_id="n", created_at=when(tasks))
        who = {"user_id": "n % 10 + 1", "username": "iif(n % 10, 'user' || (n % 10), 'ann')", "token_id": "n % 50"}
        named = {"target": "'task:' || (n / 10)", "target_name": "'acme/shop#' || (n / 10)"}
        copy_rows(
            AuditEvent, tasks * 10, **who, **named, actor="'token:client' || (n % 50)", created_at=when(tasks * 10)
        )
        about = {
            "capability": "'tool.number' || (n % 20)",
            "client": "'token:client' || (n % 50)",
            "outcome": "'SUCCESS'",
        }
        copy_rows(CallRecord, calls, **about, **who, request_id=unique, door="'mcp'", created_at=when(calls))
        cursor.execute("DELETE FROM gitea_agent_tasktotal")
        cursor.execute(
            """INSERT INTO gitea_agent_tasktotal
            (tenant_id, repository_id, day, state, tasks, tokens, unpriced, seconds)
            SELECT tenant_id, repository_id, date(finished_at), state, count(*), sum(tokens), 0, 60 * count(*)
            FROM gitea_agent_task WHERE finished_at IS NOT NULL GROUP BY 1, 2, 3, 4"""
        )
        cursor.execute("DELETE FROM capabilities_calltotal")
        cursor.execute(
            """INSERT INTO capabilities_calltotal (tenant_id, hour, capability, outcome, calls, duration_ms)
            SELECT tenant_id, substr(created_at, 1, 13) || ':00:00', capability, outcome, count(*), sum(duration_ms)
            FROM capabilities_callrecord GROUP BY 1, 2, 3, 4"""
        )


def main(home):
    from django.db import connection
    from django.test import Client

    from capabilities.tests.scripted import ScriptedUpstream
    from samovar.core.models import User
    from samovar.core.storage.database import prepare_database
    from tests.console.routes import pages, routes
    from tests.console.world import World

    prepare_database()
    world = World("default", server := ScriptedUpstream(), home / "logs")
    for _ in range(REPOSITORIES - 1):
        world.grow()
    server.close()
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("admin"))
    lists = [each.path for each in routes(world) if each.name.endswith(("-list", "overview"))]
    paths = [path for path in dict.fromkeys(pages(world).values()) if client.get(path).status_code == 200]
    paths += [*lists, *NARROWED]

    def use(file):
        connection.close()
        connection.settings_dict["NAME"] = file
        connection.ensure_connection()

    files = [home / "samovar.db", home / "large.db"]
    connection.close()
    shutil.copy(*files)
    for file, size in zip(files, (SMALL, LARGE), strict=True):
        use(file)
        fill(*size)

    costs = {(path, file): [] for path in paths for file in files}
    for _ in range(ROUNDS):
        for file in files:
            use(file)
            for path in paths:
                start = time.process_time()
                assert client.get(path).status_code == 200, path
                costs[path, file].append(1000 * (time.process_time() - start))

    rows = [(path, *(statistics.median(costs[path, file]) for file in files)) for path in paths]
    rows.sort(key=lambda row: row[2] / row[1], reverse=True)
    print(f"{'ratio':>5} {'small':>8} {'large':>8}  page")
    for path, small, large in rows:
        print(f"{large / small:5.2f} {small:5.1f} ms {large:5.1f} ms  {path}")
    print(f"{len(rows)} pages; the median ratio is {statistics.median(large / small for _, small, large in rows):.2f}")
    return rows[0][2] / rows[0][1] <= GOAL


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"SAMOVAR_HOME": folder, "SAMOVAR_DATABASE_URL": "", "SAMOVAR_REDIS_URL": ""}
        os.environ |= {"SAMOVAR_LOG_LEVEL": "WARNING", "DJANGO_SETTINGS_MODULE": "samovar.settings"}
        django.setup()
        sys.exit(not main(Path(folder)))
