"""`/mcp` and search on PostgreSQL against the embedded database, under wrk, in turns. Also backup and restore.

    python -m benchmarks.operations.databases [--events 100000] [--seconds 4] [--rounds 5]

PostgreSQL is on loopback, with fsync, and shares the machine's cores. Its data is restored from the other's backup.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.memory.corpus import write_corpus
from tests.support.server import Installation
from tests.support.services import PostgreSQL

PING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "capability.ping"}})
SEARCH = "/api/v1/memory/search/?"
#: The path, the body, and what every answer must hold.
REQUESTS = {
    "`/mcp` ping": ("/mcp", PING, '"status":"ok"'),
    "search, a rare word": (SEARCH + urlencode({"query": "zanzibar"}), "", "zanzibar"),
    "search, a common word": (SEARCH + urlencode({"query": "timeout"}), "", "timeout"),
    "search, ranked": (SEARCH + urlencode({"query": "支付回调 duplicate", "mode": "ranked"}), "", "sessionId"),
}
LUA = """
if [[%(body)s]] ~= "" then wrk.method, wrk.body = "POST", [[%(body)s]] end
wrk.headers["Authorization"], wrk.headers["Content-Type"] = "Bearer %(token)s", "application/json"
good, bad = 0, 0
local threads = {}
function setup(thread) table.insert(threads, thread) end
function response(status, headers, body)
  if status == 200 and body:find([[%(expected)s]], 1, true) then good = good + 1 else bad = bad + 1 end
end
function done(summary) print("counted", threads[1]:get("good"), threads[1]:get("bad"), summary.duration) end
"""


def per_second(samovar, token, request, seconds):
    path, body, expected = request
    (script := samovar.home.with_suffix(".lua")).write_text(LUA % {"body": body, "token": token, "expected": expected})
    command = ["wrk", "-t1", "-c8", f"-d{seconds}s", "--timeout", "60s", "-s", script, samovar.url + path]
    output = subprocess.check_output(command, text=True)
    good, bad, microseconds = map(int, re.search(r"counted\s+(\d+)\s+(\d+)\s+(\d+)", output).groups())
    assert good and not bad, f"{bad} wrong answers to {path}"
    time.sleep(0.3)  # for the call log's last batch
    return good / microseconds * 1e6


def timed(label, samovar, *arguments):
    started = time.monotonic()
    samovar.run(*arguments)
    print(f"{label}: {time.monotonic() - started:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(closing(PostgreSQL(durable=True))).start()
        embedded = Installation(folder / "embedded")
        shared = Installation(folder / "shared", SAMOVAR_DATABASE_URL=server.database())
        write_corpus(folder / "logs", options.events)
        embedded.run("sessions", "add", folder / "logs")
        token = embedded.token("bench", "capability:*", "memory:read", options=["--rate", "10000000"])
        timed("backup", embedded, "backup", folder / "backup.zip")
        print(f"its size: {(folder / 'backup.zip').stat().st_size / 1e6:.0f} MB")
        timed("restore into PostgreSQL, with tables and index", shared, "restore", folder / "backup.zip")
        for samovar in (embedded, shared):
            stack.callback(samovar.stop)
            samovar.start("--mcp")

        print("| Request | Embedded, a second | PostgreSQL, a second | Ratio |\n|---|---|---|---|")
        for label, request in REQUESTS.items():
            rounds = [
                [per_second(samovar, token, request, seconds) for samovar in (embedded, shared)]
                for seconds in [1] + [options.seconds] * options.rounds
            ][1:]
            one, other = map(statistics.median, zip(*rounds, strict=True))
            ratios = sorted(postgresql / sqlite for sqlite, postgresql in rounds)
            spread = f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            print(f"| {label} | {one:,.0f} | {other:,.0f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
