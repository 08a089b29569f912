"""A stand-in for a model, behind the Responses API. It plays two fixed scripts, and marks all of its words."""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from samovar.demo.server import HOST

Json = dict[str, Any]

MARK = "[Scripted model]"
FIX_REQUEST = "please fix this, and add a test."
REVIEW_REQUEST = "please review this pull request."

_FIX = """sed -i 's/%d.%d/%d.%02d/' price.sh && echo 'expect 1205 12.05' >> test.sh && sh test.sh"""
_FINDING = "Dividing first drops the cents, so 10% off 199 gives 189, not 180. Multiply first: `$1 * $2 / 100`."
#: For each request: the tools to call, one after another, and then the answer.
_SCRIPTS: dict[str, tuple[list[tuple[str, Json]], str]] = {
    FIX_REQUEST: (
        [
            ("exec_command", {"cmd": _FIX, "yield_time_ms": 30000}),
            (
                "gitea_propose_change",
                {"title": f"{MARK} Print cents with two digits", "body": f"{MARK} 1205 cents now print as 12.05."},
            ),
        ],
        "`price.sh` dropped the leading zero of the cents. It now pads them to two digits, and a test covers that.",
    ),
    REVIEW_REQUEST: (
        [
            (
                "gitea_review",
                {
                    "body": f"{MARK} The discount comes out too small for most prices.",
                    "comments": [{"path": "discount.sh", "line": 2, "severity": "high", "body": f"{MARK} {_FINDING}"}],
                },
            )
        ],
        "I found one mistake, and commented on its line.",
    ),
}
_OTHERWISE = "I only know the demo's two requests. To ask your own, start the demo with a real provider."


@contextmanager
def scripted_model() -> Iterator[str]:
    """Serve it, and give its base URL."""
    with ThreadingHTTPServer((HOST, 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/v1"
        finally:
            server.shutdown()


def next_item(request: Json) -> Json:
    """A turn is as far into its script as it has results of tools."""
    items = request["input"]
    start = max(number for number, item in enumerate(items) if item.get("role") == "user")
    prompt = "\n".join(block.get("text", "") for block in items[start]["content"])
    asked = prompt.rpartition("<request-")[2]  # without the description and the earlier comments that it quotes
    calls, answer = next((script for cue, script in _SCRIPTS.items() if cue in asked), ([], _OTHERWISE))
    done = sum(item.get("type") == "function_call_output" for item in items[start:])
    if done >= len(calls):
        text = {"type": "output_text", "text": f"{MARK} {answer}"}
        return {"type": "message", "role": "assistant", "content": [text]}
    name, arguments = calls[done]
    call = {"type": "function_call", "call_id": uuid.uuid4().hex, "name": name, "arguments": json.dumps(arguments)}
    is_plain = any(tool.get("name") == name for tool in request.get("tools", []))
    return call if is_plain else call | {"namespace": "mcp__gitea"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            item = next_item(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        except (ValueError, LookupError, TypeError, AttributeError):
            return self.send_error(400, "The scripted model takes only Codex's requests")
        usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        events = [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": uuid.uuid4().hex, "usage": usage}},
        ]
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
        with suppress(ConnectionError):  # the task was aborted
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        return None

    def log_message(self, format: str, *args: Any) -> None:
        pass
