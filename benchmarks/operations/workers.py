"""Real turns, with a scripted model: four workers that share a queue, and what one machine spends on each turn.

python -m benchmarks.operations.workers [four] [one] [--turns 32]
"""

import argparse
import itertools
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from tests.support.bot import Bot, fix, reply
from tests.support.gitea import Gitea
from tests.support.model import Gate, ScriptedModel
from tests.support.server import Installation
from tests.support.services import PostgreSQL, Redis, sql
from tests.support.waiting import until

REPOSITORIES = 4


def four(stack, folder, gitea, model, turns):
    """Each task has an issue of its own, so only the repository's lock keeps two apart."""
    url = stack.enter_context(closing(PostgreSQL(durable=True))).start().database()
    redis = stack.enter_context(closing(Redis())).start()
    shared = {"SAMOVAR_DATABASE_URL": url, "SAMOVAR_REDIS_URL": redis.url, "SAMOVAR_SECRET_KEY": "benchmark" * 8}
    web, *workers = (Installation(folder / f"machine{number}", **shared) for number in range(5))
    bot = Bot(web, gitea, model)
    for worker in workers:
        worker.env |= model.configure(worker.home / "codex")
        stack.callback(worker.start("--role=worker", wait=False).kill)
    stack.callback(web.start("--role=web", "--role=beat").kill)
    until(lambda: sql(url, "SELECT count(*) FROM core_worker WHERE queue = 'turns'") == [(4,)])

    repositories, seen = [bot.repo() for _ in range(REPOSITORIES)], defaultdict(list)
    issues = [repositories[number % REPOSITORIES].issue() for number in range(turns)]
    connections = []
    for number, issue in enumerate(issues):

        def working(request, number=number, repo=issue.repo.name):
            seen[repo].append(number)
            time.sleep(0.5)
            connections.extend(sql(url, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'samovar'")[0])
            seen[repo].append(number)
            return reply()

        model.on(f"job {number}.", working)
        issue.say(f"@bot job {number}.")
    assert {bot.task(issue)["state"] for issue in issues} == {"succeeded"}

    # By the model's account, and by the database's, which covers each task from its claim to its end.
    overlaps = sum(steps[::2] != steps[1::2] for steps in seen.values())
    spans = sql(
        url,
        """SELECT t.repository_id, min(a.created_at), t.finished_at FROM gitea_agent_task t
           JOIN core_auditevent a ON a.target = 'task:' || t.id AND a.action = 'task.preparing' GROUP BY t.id""",
    )
    pairs = [(a, b) for a, b in itertools.combinations(spans, 2) if a[1] < b[2] and b[1] < a[2]]
    overlaps += sum(a[0] == b[0] for a, b in pairs)
    shares = [count for (count,) in sql(url, "SELECT count(*) FROM gitea_agent_conversation GROUP BY host")]
    print(f"{turns} tasks of {REPOSITORIES} repositories; each worker ran {shares}.")
    print(f"{len(pairs)} pairs of tasks overlapped, {overlaps} of them in one repository.")
    print(f"At most {max(connections)} connections to PostgreSQL.", flush=True)
    assert pairs and not overlaps and len(spans) == turns


def one(stack, folder, gitea, model, turns):
    samovar = Installation(folder / "single")
    bot = Bot(samovar, gitea, model)
    stack.callback(samovar.start("--mcp").kill)
    repo = bot.repo(parallel=64)
    bot.ask(repo.issue(), "warm up", *fix())

    def total(figure):
        found = 0
        for process in samovar.processes():
            with suppress(psutil.Error):
                found += figure(process)
        return found

    def cpu():
        return total(lambda process: sum(process.cpu_times()[:4]))

    def memory():
        return total(lambda process: process.memory_full_info().pss) / 1e6

    print("| Tools | Turns at once | Memory, MB (PSS) | CPU seconds a task |\n|---|---|---|---|")
    print(f"| | 0 | {memory():,.0f} | |")
    for tools, count in [("mcp", turns // 4), ("mcp", turns), ("functions", turns)]:
        samovar.run("model", "set", "--tools", tools)
        issues, before = [repo.issue() for _ in range(count)], cpu()
        first, *rest = fix()
        model.on("mend it", gate := Gate(first), *rest)
        asked = len(model.asked("mend it"))
        for issue in issues:
            issue.say("@bot mend it")
        until(lambda: len(model.asked("mend it")) >= asked + count, timeout=280)  # noqa: B023
        held = memory()
        gate.open()
        assert {bot.task(issue)["state"] for issue in issues} == {"succeeded"}
        print(f"| {tools} | {count} | {held:,.0f} | {(cpu() - before) / count:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["four", "one"])
    parser.add_argument("--turns", type=int, default=32)
    options = parser.parse_args()
    with closing(Gitea()) as gitea, closing(ScriptedModel()) as model:
        gitea.start()
        for part in options.parts:
            with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
                {"four": four, "one": one}[part](stack, Path(folder), gitea, model, options.turns)


if __name__ == "__main__":
    main()
