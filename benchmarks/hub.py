"""The hub against FastMCP, under wrk: one web worker each, in turns, on loopback.

    python -m benchmarks.hub [ping] [list] [proxy] [tuned] [sessions] [--seconds 5] [--rounds 3]

Samovar is a whole `serve`, with token look-up, rate limit and call log on. Every answer is checked. The processor
time of an answer is given as well, because other work on the machine disturbs it less than it does the rate.
"""

import argparse
import json
import re
import shlex
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx2
import psutil

from benchmarks.hub_peers import TOKEN
from capabilities.tests import notebook
from tests.support.server import Installation
from tests.support.waiting import free_port, until

REVISIONS = ("2025-11-25", "2026-07-28")
CALLERS = 100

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


class Server(NamedTuple):
    port: int
    process: psutil.Process
    token: str = TOKEN

    def processor_seconds(self):
        return sum(sum(each.cpu_times()[:2]) for each in (self.process, *self.process.children(recursive=True)))


class Ask(NamedTuple):
    method: str
    params: dict
    expected: str
    connections: int = 16


class Run(NamedTuple):
    answers: int
    rate: float
    processor_ms: float


def load(server, ask, revision, seconds):
    url, params = f"http://127.0.0.1:{server.port}/mcp", dict(ask.params)
    headers = {"Authorization": f"Bearer {server.token}", "MCP-Protocol-Version": revision}
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if revision == "2026-07-28":
        prefix = "io.modelcontextprotocol/"
        params["_meta"] = {f"{prefix}protocolVersion": revision, f"{prefix}clientCapabilities": {}}
        headers |= {"Mcp-Method": ask.method, **({"Mcp-Name": params["name"]} if "name" in params else {})}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": ask.method, "params": params})

    def settle():
        """Opens what the server opens lazily, and waits out what wrk left unanswered."""
        assert ask.expected in httpx2.post(url, content=body, headers=headers, timeout=300).text

    settle()
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(LUA % (body, ask.expected), file=script, flush=True)
        options = [word for name, value in headers.items() for word in ("-H", f"{name}: {value}")]
        options += ["-t1", f"-c{ask.connections}", f"-d{seconds}s", "--timeout", "60s", "-s", script.name]
        before = server.processor_seconds()
        output = subprocess.check_output(["wrk", *options, url], text=True)
        spent = server.processor_seconds() - before
    settle()
    good, bad, microseconds = map(int, re.search(r"counted\s+(\d+)\s+(\d+)\s+(\d+)", output).groups())
    if bad or not good:
        sys.exit(f"{server.process.cmdline()[2:4]} gave {good} good answers and {bad} wrong ones.")
    return Run(good, good / microseconds * 1e6, spent / good * 1000)


def compare(label, ours, theirs, options):
    """Prints the medians for two (server, ask) pairs, and returns how many answers Samovar gave."""
    answered = 0
    for revision in REVISIONS:
        rounds = [[load(*side, revision, options.seconds) for side in (ours, theirs)] for _ in range(options.rounds)]
        sides = list(zip(*rounds, strict=True))
        answered += sum(run.answers for run in sides[0])
        ratios = [mine.rate / other.rate for mine, other in rounds]
        cells = [f"{median(r.rate for r in runs):,.0f} ({median(r.processor_ms for r in runs):.1f})" for runs in sides]
        spread = f"{median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
        print("|", " | ".join([label, revision, *cells, spread]), "|", flush=True)
    return answered


@contextmanager
def peer(kind, *arguments):
    port = free_port()

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with psutil.Popen([sys.executable, "-m", "benchmarks.hub_peers", kind, *map(str, (port, *arguments))]) as process:
        try:
            until(listening, f"the {kind}")
            yield Server(port, process)
        finally:
            process.kill()


def install(folder):
    (metadata := folder / "bench-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: bench\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[samovar.capabilities]\nbench = bench_tools\n")
    (folder / "bench_tools.py").write_text(TOOLS)
    return Installation(folder / "home", PYTHONPATH=str(folder))


def measure(samovar, upstream, options):
    """Returns how many calls Samovar answered. An upstream is enabled throughout."""

    def allowing(name, *codes):
        scopes = [f"capability:invoke:{code}" for code in codes]
        return Server(samovar.port, samovar.child("web"), samovar.token(name, *scopes, options=["--rate", "10000000"]))

    calls = 0
    if "ping" in options.parts:
        with peer("server", 1) as fastmcp:
            ask = Ask("tools/call", {"name": "capability.ping"}, '"status":"ok"')
            calls += compare("Ping", (allowing("ping", "capability.ping"), ask), (fastmcp, ask), options)
    if "list" in options.parts:
        for count, codes in {100: [f"bench.find_{n}" for n in range(99)], 1000: ["bench.*"]}.items():
            with peer("server", count) as fastmcp:
                ask = Ask("tools/list", {}, f'"bench.find_{count - 2}"', connections=2)
                hub = allowing(f"list-{count}", "capability.ping", *codes)
                compare(f"A list of {count:,} tools", (hub, ask), (fastmcp, ask), options)
    proxies = {"proxy": "A call to an upstream", "tuned": "The same, with one session in FastMCP's proxy"}
    for kind in filter(options.parts.__contains__, proxies):
        with peer(kind, upstream) as fastmcp:
            ours, theirs = (
                Ask("tools/call", {"name": name, "arguments": {"a": 2, "b": 3}}, '"result":5')
                for name in ("up.add", "add")
            )
            calls += compare(proxies[kind], (allowing(kind, "up.*"), ours), (fastmcp, theirs), options)
    return calls


def measure_sessions(samovar):
    """What the hub's own processes grow by, with each command's guard but without the commands themselves."""

    def megabytes():
        own = [each for each in samovar.processes() if notebook.__file__ not in each.cmdline()]
        return sum(each.memory_full_info().pss for each in own) / 10**6

    def call(secret, name, **arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        return rest.post("/mcp", json=body, headers={"Authorization": f"Bearer {secret}"}).json()["result"]

    with samovar.client(samovar.token("operator", "operator")) as rest, notebook.over_http() as server:
        asked = [{"name": f"caller-{number}", "scopes": ["capability:*"]} for number in range(CALLERS)]
        secrets = [rest.post("/api/v1/tokens/", json=each).json()["secret"] for each in asked]
        for name, address in {"url": [server.url], "command": ["--command", shlex.join(notebook.COMMAND)]}.items():
            samovar.run("upstream", "add", name, *address)
            samovar.run("upstream", "enable", name)
            call(secrets[0], f"{name}.read")
            before = megabytes()
            for number, secret in enumerate(secrets):
                call(secret, f"{name}.add", text=number)
            for number, secret in enumerate(secrets):
                if call(secret, f"{name}.read")["structuredContent"]["notes"] != [number]:
                    sys.exit("A caller did not keep a session of its own.")
            print(f"\nSessions of {CALLERS} callers with a {name}: {before:.0f} MB before, {megabytes():.0f} MB after.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ping", "list", "proxy", "tuned", "sessions"])
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, peer("upstream") as upstream:
        samovar, url = install(Path(folder)), f"http://127.0.0.1:{upstream.port}/mcp"
        samovar.run("upstream", "add", "up", url)
        samovar.run("upstream", "enable", "up")
        print("| Answers a second (processor ms each) | Revision | Samovar | FastMCP | Ratio |\n|---|---|---|---|---|")
        try:
            calls = measure(samovar.start("--mcp"), url, options)
            if "sessions" in options.parts:
                measure_sessions(samovar)
        finally:
            samovar.stop()
        with closing(sqlite3.connect(samovar.home / "samovar.db")) as database:
            [(logged,)] = database.execute("SELECT count(*) FROM capabilities_callrecord")
        if logged < calls:
            sys.exit(f"Only {logged} of {calls} calls were logged.")


if __name__ == "__main__":
    main()
