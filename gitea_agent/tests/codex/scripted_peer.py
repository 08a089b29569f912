"""Stands in for Codex, or for an MCP server, where a test needs a fault or the exact messages.

Its arguments are a file to record to, and then the methods that it refuses.
"""

import json
import sys
from pathlib import Path

RESULTS = {
    "config/read": {"config": {"model": "some-model", "mcp_servers": {"operators_own": {"command": "x"}}}},
    "command/exec": {"exitCode": 0},
    "skills/list": {"data": []},
    "thread/start": {"thread": {"id": "thread-1", "path": "log"}, "model": "some-model"},
    "turn/start": {"turn": {"id": "turn-1"}},
}

record, *refused = sys.argv[1:]
for line in sys.stdin:
    with Path(record).open("a") as file:
        file.write(line)
    message = json.loads(line)
    if "id" in message:
        # As Codex does: a request of its own, under the same number, before the answer.
        print(json.dumps({"id": message["id"], "method": "something/new", "params": {}}))
        print(json.dumps({"method": "command/exec/outputDelta", "params": {"deltaBase64": "Y2xvc2Vk"}}))  # "closed"
        refuses = {message["method"], *message["params"]} & set(refused)
        answer = (
            {"error": {"code": -32600, "message": "no"}} if refuses else {"result": RESULTS.get(message["method"], {})}
        )
        print(json.dumps({"id": message["id"], **answer}), flush=True)
