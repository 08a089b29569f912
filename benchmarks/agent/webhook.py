"""What an idle server costs, and a webhook's latency while ten turns run in ten repositories.

python -m benchmarks.agent.webhook [SECONDS_BETWEEN_COMMANDS] [IDLE_SECONDS]
"""

import hashlib
import hmac
import json
import sys
import threading
import time
from pathlib import Path
from statistics import quantiles

import httpx2

from benchmarks.agent.rig import megabytes, running_bot
from tests.support.bot import reply
from tests.support.model import shell
from tests.support.waiting import until

CAPTURE = Path(__file__).parents[2] / "fixtures/gitea-workflow/captured/issue-comment-mention.json"
GITEA_LIMIT = 5.0
DELIVERIES = 300


def idle(bot, seconds):
    def cpu():
        return sum(sum(process.cpu_times()[:2]) for process in bot.samovar.processes())

    time.sleep(5)
    before = cpu()
    time.sleep(seconds)
    print(f"idle: {megabytes(bot):.0f} MB (PSS; goal: under 400), {(cpu() - before) / seconds:.1%} of one core")


def deliver(bot, connection, repo):
    """Every fifth delivery is a mention, which writes a task, a receipt and their audit rows."""
    event, payload = "issue_comment", json.loads(json.loads(CAPTURE.read_text("utf-8"))["raw_body"])
    payload["repository"]["id"], payload["sender"]["id"] = repo.api("GET")["id"], 2
    seconds = []
    with httpx2.Client() as client:
        for number in range(DELIVERIES):
            payload["comment"] |= {"id": 10**6 + number, "body": "Thanks." if number % 5 else "@bot please"}
            body = json.dumps(payload).encode()
            signature = hmac.new(connection["secret"].encode(), body, hashlib.sha256).hexdigest()
            headers = {"X-Gitea-Event-Type": event, "X-Gitea-Delivery": str(number), "X-Gitea-Signature": signature}
            started = time.perf_counter()
            answer = client.post(connection["webhookUrl"], content=body, headers=headers)
            seconds.append(time.perf_counter() - started)
            assert answer.json()["outcome"] == ("ignored" if number % 5 else "accepted")
            time.sleep(0.1)
    return seconds


def main(thinking=15, idle_seconds=20):
    finish = threading.Event()

    def keep_working(request):
        finish.wait(float(thinking))
        return reply() if finish.is_set() else shell("git log -1; cat calc.py")

    with running_bot() as bot:
        paused, *repos = (bot.repo(hourlyRuns=DELIVERIES) for _ in range(11))
        paused.issue()
        bot.control(f"repositories/{paused.id}/pause")
        connection = bot.samovar.json("gitea", "connect", bot.gitea.url, "--repo", paused.name)
        idle(bot, float(idle_seconds))

        bot.model.on("keep working", *[keep_working] * 1000)
        for repo in repos:
            repo.issue().say("@bot keep working")
        running = "SELECT count(*) FROM gitea_agent_turn WHERE turn_id != '' AND ended_at IS NULL"
        until(lambda: bot.query(running) == [(10,)])
        seconds = deliver(bot, connection, paused)
        assert bot.query(running) == [(10,)]
        print(f"with ten turns: {megabytes(bot):.0f} MB")
        finish.set()
    cuts = quantiles(seconds, n=100)
    print(
        f"webhook: median {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms, longest {max(seconds) * 1000:.0f} ms"
    )
    print(f"p99 is {cuts[98] / GITEA_LIMIT:.2%} of Gitea's limit (goal: under 2%)")


if __name__ == "__main__":
    main(*sys.argv[1:])
