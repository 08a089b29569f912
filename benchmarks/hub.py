"""The hub against FastMCP, under wrk: one web worker each, in turns, on loopback.

    python -m benchmarks.hub [ping] [list] [proxy] [--seconds 5] [--rounds 3]

Samovar is a whole `serve`, with token look-up, rate limit and call log on. Every answer is checked.
"""

import argparse
import json
import re
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks.hub_peers import TOKEN
from tests.support.server import Installation
from tests.support.waiting import free_port, until

REVISIONS = ("2025-11-25", "2026-07-28")

LUA = """
wrk.method, wrk.body = "POST", [[%s]]
good, bad = 0, 0
local threads = {}
function setup(thread) table.insert(threads, thread) end
function response(status, headers, body)
  if status == 200 and body:find([[%s]], 1, true) then good = good + 1 else bad = bad + 1 end
end
function done(summary)
  print("counted", threads[1]:get("good"), threads[1]:get("bad"), summary.duration)
end
"""

TOOLS = '''
from capabilities import Shape, capability

class Found(Shape):
    names: list[str]

def find(query: str, limit: int = 10) -> Found:
    """Find things by their name."""

globals().update({f"t{n}": capability(f"bench.find_{n}")(find) for n in range(999)})
'''


class Side(NamedTuple):
    port: int
    token: str
    method: str
    params: dict
    expected: str
    connections: int = 16


def load(side, revision, seconds, folder):
    """Good answers a second, and their number."""
    params = dict(side.params)
    headers = {"Authorization": f"Bearer {side.token}", "MCP-Protocol-Version": revision}
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if revision == "2026-07-28":
        prefix = "io.modelcontextprotocol/"
        params["_meta"] = {f"{prefix}protocolVersion": revision, f"{prefix}clientCapabilities": {}}
        headers |= {"Mcp-Method": side.method, **({"Mcp-Name": params["name"]} if "name" in params else {})}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": side.method, "params": params})
    (script := folder / "request.lua").write_text(LUA % (body, side.expected))
    options = [word for name, value in headers.items() for word in ("-H", f"{name}: {value}")]
    command = ["wrk", "-t1", f"-c{side.connections}", f"-d{seconds}s", "--timeout", "60s", "-s", script, *options]
    output = subprocess.check_output([*command, f"http://127.0.0.1:{side.port}/mcp"], text=True)
    # What wrk left unanswered must not run into the other side's turn.
    httpx.post(f"http://127.0.0.1:{side.port}/mcp", content=body, headers=headers, timeout=300)
    good, bad, microseconds = map(int, re.search(r"counted\s+(\d+)\s+(\d+)\s+(\d+)", output).groups())
    return good / microseconds * 1e6, good, bad


def compare(label, ours, theirs, options, folder):
    """Prints the medians, and returns how many good answers Samovar gave."""
    answered = 0
    for revision in REVISIONS:
        for side in (theirs, ours):
            load(side, revision, 2, folder)
        rounds = [
            [load(side, revision, options.seconds, folder) for side in (theirs, ours)] for _ in range(options.rounds)
        ]
        if any(wrong := [sum(pair[side][2] for pair in rounds) for side in (0, 1)]):
            sys.exit(f"{label}: FastMCP gave {wrong[0]} wrong answers, and Samovar {wrong[1]}.")
        answered += sum(mine[1] for _, mine in rounds)
        peer, hub = (statistics.median(pair[side][0] for pair in rounds) for side in (0, 1))
        ratios = sorted(mine[0] / max(other[0], 0.1) for other, mine in rounds)
        spread = f"{statistics.median(ratios):.1f}x ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        print(f"| {label} | {revision} | {hub:,.0f} | {peer:,.1f} | {spread} |", flush=True)
    return answered


@contextmanager
def peer(kind, *arguments):
    port = free_port()
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.hub_peers", kind, str(port), *map(str, arguments)]
    ) as process:

        def listening():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        try:
            until(listening, f"the {kind}")
            yield port
        finally:
            process.kill()


def install(folder):
    (metadata := folder / "bench-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: bench\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[samovar.capabilities]\nbench = bench_tools\n")
    (folder / "bench_tools.py").write_text(TOOLS)
    return Installation(folder / "home", PYTHONPATH=str(folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ping", "list", "proxy"])
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        samovar = install(folder)
        stack.callback(samovar.stop)
        upstream = f"http://127.0.0.1:{stack.enter_context(peer('upstream'))}/mcp"

        def token(name, *codes):
            return samovar.token(name, *(f"capability:invoke:{code}" for code in codes), options=["--rate", "10000000"])

        # Ping is measured with an upstream enabled.
        samovar.run("upstream", "add", "up", upstream)
        samovar.run("upstream", "enable", "up")
        everything = token("all", "capability.ping", "bench.*")
        hundred = token("hundred", "capability.ping", *(f"bench.find_{n}" for n in range(99)))
        proxied = token("proxied", "up.*")
        samovar.start("--mcp")
        print("| Request | Revision | Samovar, a second | FastMCP, a second | Ratio |\n|---|---|---|---|---|")
        calls = 0
        if "ping" in options.parts:
            with peer("server", 1) as port:
                ours = Side(samovar.port, everything, "tools/call", {"name": "capability.ping"}, '"status":"ok"')
                calls += compare("`tools/call` of ping", ours, ours._replace(port=port, token=TOKEN), options, folder)
        for count, secret in {100: hundred, 1000: everything}.items() if "list" in options.parts else ():
            with peer("server", count) as port:
                ours = Side(samovar.port, secret, "tools/list", {}, f'"bench.find_{count - 2}"', 2)
                compare(f"`tools/list` of {count:,}", ours, ours._replace(port=port, token=TOKEN), options, folder)
        if "proxy" in options.parts:
            with peer("proxy", upstream) as port:
                ours = Side(
                    samovar.port, proxied, "tools/call", {"name": "up.add", "arguments": {"a": 2, "b": 3}}, '"result":5'
                )
                theirs = ours._replace(port=port, token=TOKEN, params={**ours.params, "name": "add"})
                calls += compare("a call to an upstream", ours, theirs, options, folder)
        samovar.stop()
        with closing(sqlite3.connect(samovar.home / "samovar.db")) as database:
            [(logged,)] = database.execute("SELECT count(*) FROM capabilities_callrecord")
        if logged < calls:
            sys.exit(f"Only {logged} of {calls} calls were logged.")


if __name__ == "__main__":
    main()
