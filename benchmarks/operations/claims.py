"""What claiming a task costs with 100 and with 100,000 rows, on either database.

    python -m benchmarks.operations.claims [--claims 200]

The rows are spread over 20 repositories, and are either history or a backlog. Two databases are kept, one of each
size, and take turns claim by claim. Each claimed task is put back, so the sizes hold.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing

from tests.support.services import PostgreSQL

SIZES = (100, 100_000)
REPOSITORIES = 20


def fill(rows):
    from django.utils import timezone

    from gitea_agent.models import Conversation, Instance, Repository, Task
    from samovar.core.models import Project, Tenant

    tenant, now = Tenant.objects.get(), timezone.now()
    instance = Instance.objects.create(tenant=tenant, url="http://127.0.0.1", token="none", bot_id=1, bot_login="bot")
    common = {"tenant": tenant, "instance": instance, "project": Project.objects.create(tenant=tenant)}
    repositories = [Repository.objects.create(gitea_id=n, connected_at=now, **common) for n in range(REPOSITORIES)]
    conversations = [Conversation(repository=repositories[n % REPOSITORIES], number=n) for n in range(rows)]
    request = {"tenant": tenant, "requested_at": now, "trigger": {}}
    tasks = (
        Task(repository=each.repository, conversation=each, number=each.number, trigger_key=each.number, **request)
        for each in Conversation.objects.bulk_create(conversations, 2000)
    )
    Task.objects.bulk_create(tasks, 2000)


def serve(rows):
    """One database. A line of input asks for a layout or for a claim, and is answered with the seconds it took."""
    import django

    django.setup()
    from django.db import connection

    from gitea_agent.models import Task
    from gitea_agent.queue.claims import claim
    from samovar.core.storage.database import prepare_database

    prepare_database()
    fill(rows)
    for request in map(str.strip, sys.stdin):
        started, task = time.perf_counter(), None
        if request == "claim":
            task = claim()
            assert task
        elif request == "history":
            Task.objects.filter(pk__lte=rows - 50).update(state="succeeded")
        if not task and connection.vendor == "postgresql":
            connection.cursor().execute("VACUUM ANALYZE")  # as autovacuum would have, while such a table grew
        took = time.perf_counter() - started
        if task:
            Task.objects.filter(pk=task.pk).update(state="queued", lease=None)
        print(took, flush=True)


def ask(process, request):
    print(request, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def compare(label, urls, claims):
    with ExitStack() as stack:
        sides = []
        for rows, url in zip(SIZES, urls, strict=True):
            settings = {"SAMOVAR_HOME": stack.enter_context(tempfile.TemporaryDirectory()), "SAMOVAR_DATABASE_URL": url}
            environment = {**os.environ, **settings, "DJANGO_SETTINGS_MODULE": "samovar.settings"}
            command = [sys.executable, "-m", __spec__.name, "--serve", str(rows)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            sides.append(stack.enter_context(subprocess.Popen(command, env=environment, **pipes)))
        for layout in ("backlog", "history"):
            for side in sides:
                ask(side, layout)
            times = [[ask(side, "claim") * 1000 for side in sides] for _ in range(claims)]
            small, large = map(statistics.median, zip(*times, strict=True))
            print(f"| {label} | {layout} | {small:.1f} | {large:.1f} | {large / small:.2f}x |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--claims", type=int, default=200)
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    print("| Database | The rows are | 100 rows, ms | 100,000 rows, ms | Ratio |\n|---|---|---|---|---|")
    with closing(PostgreSQL(durable=True)) as server:
        compare("PostgreSQL", [server.start().database(), server.database()], options.claims)
    return compare("embedded", ["", ""], options.claims)


if __name__ == "__main__":
    main()
