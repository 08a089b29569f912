"""A scripted model behind the Responses API, for the real Codex binary to talk to."""

import json
import re
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

API_KEY = "scripted-model-key-5c1f0e7a"
TOKENS_PER_REQUEST = 1240


def say(text, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **more}


def function(name, /, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def script(code):
    """For a model in code mode, whose tools are run from JavaScript."""
    return {"type": "custom_tool_call", "name": "exec", "input": code}


def shell_arguments(command):
    """Codex joins a command's stdout and stderr in whichever order it reads them. One pipe keeps the order."""
    return {"cmd": f"exec 2>&1; {command}", "yield_time_ms": 30000}


def shell(command):
    arguments = shell_arguments(command)
    patience = '// @exec: {"yield_time_ms": 60000}'  # or the script would give up before its command does
    in_a_script = script(f"{patience}\ntext((await tools.exec_command({json.dumps(arguments)})).output)")
    return lambda request: in_a_script if request.in_code_mode else function("exec_command", **arguments)


def patch(changes):
    text = f"*** Begin Patch\n{changes}*** End Patch\n"
    in_a_script = script(f"text(await tools.apply_patch({json.dumps(text)}))")
    directly = {"type": "custom_tool_call", "name": "apply_patch", "input": text}
    return lambda request: in_a_script if request.in_code_mode else directly


def tool(name, /, server="gitea", **arguments):
    """Call a capability in the way that the request offers it: from a script, in an MCP namespace, or plainly."""
    name = name.replace(".", "_")

    def step(request):
        if request.in_code_mode:
            return script(f"text(await (tools.{name} ?? tools.mcp__{server}__{name})({json.dumps(arguments)}))")
        call = function(name, **arguments)
        return call if name in request.functions else {**call, "namespace": f"mcp__{server}"}

    return step


def pass_doctor():
    """The steps of a model that does what `doctor model` asks."""
    steps = [
        tool("capability.ping"),
        patch("*** Update File: state.txt\n@@\n-waiting\n+checked\n"),
        lambda request: say(re.search(r"check word (\w+)", request.instructions)[1]),
    ]
    return list(map(counted, steps))


def counted(step, most=10**9):
    """A step whose usage follows the request's size, up to the context at which its server cuts a request."""
    return lambda request: Costly(step, min(most, len(request.text) // 4))


@dataclass
class Fail:
    status: int
    error: dict = field(default_factory=lambda: {"message": "scripted failure"})


@dataclass
class Costly:
    """A step after which the thread has that many tokens."""

    step: object
    tokens: int


class Gate:
    """A step that holds the turn until the test opens it, then answers with ``step``."""

    def __init__(self, step):
        self.step = step
        self.reached = threading.Event()
        self.opened = threading.Event()

    def __call__(self, request):
        self.reached.set()
        self.opened.wait(280)
        return self.step

    def wait(self):
        assert self.reached.wait(120), "the turn never reached the gate"

    def open(self):
        self.opened.set()


class Request:
    def __init__(self, body, headers):
        self.body = body
        self.headers = headers
        items = body["input"]
        start = max(i for i, item in enumerate(items) if item.get("role") == "user")
        #: All that the model has from the role `developer`.
        developers = [_text(each.get("content", "")) for each in items if each.get("role") == "developer"]
        self.instructions = "\n".join(filter(None, [body.get("instructions"), *developers]))
        self.prompt = "\n".join(block.get("text", "") for block in items[start]["content"])
        #: The prompt without the earlier comments that it quotes.
        self.request = self.prompt.rpartition("</samovar_context>")[2]
        self.images = [block for block in items[start]["content"] if block["type"] == "input_image"]
        self.outputs = [_text(item["output"]) for item in items[start:] if item["type"].endswith("_call_output")]
        self.tools = [*body.get("tools", []), *(t for item in items for t in item.get("tools", []))]
        self.functions = [each["name"] for each in self.tools if each["type"] == "function"]
        self.namespaced = [t["name"] for each in self.tools if each["type"] == "namespace" for t in each["tools"]]
        self.in_code_mode = "exec" in self.namespaced

    @property
    def text(self):
        """All that the model was sent."""
        return json.dumps(self.body, ensure_ascii=False)


def _text(output):
    return output if isinstance(output, str) else "\n".join(block.get("text", "") for block in output)


class ScriptedModel:
    """``on(cue, *steps)`` answers a turn whose prompt holds ``cue``, one step for each request of that turn.

    The newest matching script wins. A step is an item, a ``Fail``, or a function from the ``Request`` to a step.
    """

    def __init__(self, tls=None):
        self.scripts = []
        self.requests = []
        #: Act as a gateway that hides namespaced tools from the model and flattens calls to them.
        self.drops_namespaces = False
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.model = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}/v1"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def on(self, cue, *steps):
        self.scripts.append((cue, steps))

    def asked(self, cue):
        return [request for request in self.requests if cue in request.prompt]

    def answer(self, request):
        self.requests.append(request)
        steps = next((steps for cue, steps in reversed(self.scripts) if cue in request.prompt), ())
        step = steps[len(request.outputs)] if len(request.outputs) < len(steps) else say("Done.")
        tokens = TOKENS_PER_REQUEST
        while callable(step) or isinstance(step, Costly):
            step, tokens = (step.step, step.tokens) if isinstance(step, Costly) else (step(request), tokens)
        if isinstance(step, dict) and step["type"].endswith("_call"):
            step = {**step, "call_id": f"call_{uuid.uuid4().hex[:12]}"}
            if self.drops_namespaces:
                step.pop("namespace", None)
        return step, tokens

    def configure(self, codex_home, name="scripted"):
        """Point a CODEX_HOME at this model, and return the environment that goes with it.

        Codex does not know the name "scripted". With no name, it takes this for its default model.
        """
        Path(codex_home).mkdir(parents=True, exist_ok=True)
        Path(codex_home, "config.toml").write_text(
            (f'model = "{name}"\n' if name else "") + CONFIG.format(url=self.url)
        )
        return {"MODEL_API_KEY": API_KEY}

    def close(self):
        for _, steps in self.scripts:
            for step in steps:
                if isinstance(step, Gate):
                    step.open()
        self.server.shutdown()
        self.server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/responses":
            return self.reply(404, "application/json", '{"error": {"message": "no such route"}}')
        if "input" not in body:
            return self.reply(400, "application/json", '{"error": {"message": "input is required"}}')
        step, tokens = self.server.model.answer(Request(body, self.headers))
        if isinstance(step, Fail):
            return self.reply(step.status, "application/json", json.dumps({"error": step.error}))
        usage = {
            "input_tokens": tokens - 40,
            "input_tokens_details": {"cached_tokens": min(200, tokens - 40)},
            "output_tokens": 40,
            "output_tokens_details": {"reasoning_tokens": 10},
            "total_tokens": tokens,
        }
        events = [
            {"type": "response.output_item.done", "item": step},
            {"type": "response.completed", "response": {"id": uuid.uuid4().hex, "usage": usage}},
        ]
        return self.reply(200, "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events))

    def reply(self, status, content_type, text):
        with suppress(OSError):  # Codex was killed while a gate held the answer
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


#: A config.toml with which Codex asks no other host for news or plugins.
OFFLINE = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { apps = false, plugins = false, remote_plugin = false }
"""

CONFIG = """\
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ apps = false, plugins = false, remote_plugin = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
wire_api = "responses"
env_key = "MODEL_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""
