"""An upstream that keeps notes for each session, as a browser keeps cookies. Run as a file, it serves stdio."""

import json
import os
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue

COMMAND = [sys.executable, "-SP", __file__]
TOOLS = ("add", "read", "answer", "hang", "work", "ask", "change", "picture", "spawn", "die")


class Notebook:
    def __init__(self):
        self.notes, self.hanging, self.cancelled, self.answers = [], [], [], SimpleQueue()

    def take(self, message, send):
        def say(**fields):
            send({"jsonrpc": "2.0", **fields})

        params = message.get("params", {})
        match message.get("method"):
            case None:
                self.answers.put(message)
            case "notifications/cancelled":
                self.cancelled.append(params["requestId"])
            case "initialize":
                say(id=message["id"], result={"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
            case "tools/list":
                say(id=message["id"], result={"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in TOOLS]})
            case "tools/call":
                say(id=message["id"], **self.call(message["id"], params["name"], params, say))
            case _ if "id" in message:
                say(id=message["id"], error={"code": -32601, "message": "No such method"})

    def call(self, request_id, name, params, say):
        arguments = params["arguments"]
        match name:
            case "add":
                self.notes.append(arguments["text"])
            case "answer":
                return arguments
            case "hang":
                self.hanging.append(request_id)
                threading.Event().wait(280)
            case "work":
                for step in range(arguments["steps"]):
                    progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
                    say(method="notifications/progress", params=progress)
                    time.sleep(0.1)
            case "ask":
                say(id="question", method="elicitation/create", params={"message": "Which?"})
                self.notes.append(self.answers.get().get("result"))
            case "change":
                say(method="notifications/tools/list_changed")
            case "picture":
                return {"result": {"content": [{"type": "image", "mimeType": "image/png", "data": "A" * 10**7}] * 2}}
            case "spawn":
                self.notes.append(subprocess.Popen(["sleep", "280"], stdout=subprocess.DEVNULL).pid)
            case "die":
                os._exit(1)
        state = {"notes": self.notes, "hanging": self.hanging, "cancelled": self.cancelled}
        return {
            "result": {"content": [], "structuredContent": {**state, "pid": os.getpid(), "folder": str(Path.cwd())}}
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = self.headers["Mcp-Session-Id"]
        if message.get("method") == "initialize":
            self.server.sessions[session := uuid.uuid4().hex] = Notebook()
        if session not in self.server.sessions:
            return self.send_error(404 if session else 400)
        self.start(200 if "id" in message and "method" in message else 202, session)
        with suppress(OSError):
            self.server.sessions[session].take(message, self.send_event)
        return None

    def do_GET(self):
        self.start(200, self.headers["Mcp-Session-Id"])
        self.rfile.read()

    def do_DELETE(self):
        self.server.sessions.pop(self.headers["Mcp-Session-Id"], None)
        self.start(200, "")

    def start(self, status, session):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Mcp-Session-Id", session)
        self.end_headers()

    def send_event(self, message):
        self.wfile.write(f"data: {json.dumps(message)}\n\n".encode())

    def log_message(self, *args):
        pass


@contextmanager
def over_http():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.sessions, server.url = {}, f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def on_stdio():
    notebook, lock = Notebook(), threading.Lock()

    def send(message):
        with lock:
            print(json.dumps(message), flush=True)

    for message in map(json.loads, sys.stdin):
        threading.Thread(target=notebook.take, args=[message, send], daemon=True).start()


if __name__ == "__main__":
    on_stdio()
