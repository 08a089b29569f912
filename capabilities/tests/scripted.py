"""An upstream that misbehaves on cue, as no real one can be made to. It speaks 2025-11-25, with sessions."""

import gzip
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tool(name, description="Does it.", **more):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **more}


class ScriptedUpstream:
    """``faults[method]`` names a method of ``_Handler`` that answers instead."""

    def __init__(self, *tools, tls=None):
        self.tools = list(tools) or [tool("echo")]
        self.faults = {}
        self.requests = []
        self.session = "first"
        self.elsewhere = ""
        self.released = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.upstream = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}/mcp"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def received(self, method):
        return [(message, headers) for message, headers in self.requests if message.get("method") == method]

    def close(self):
        self.released.set()
        self.server.shutdown()
        self.server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.upstream = upstream = self.server.upstream
        self.message = message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers.get("Mcp-Session-Id", upstream.session) != upstream.session:
            return self.reply(b"", 404)
        upstream.requests.append((message, self.headers))
        if fault := upstream.faults.get(message["method"]):
            return getattr(self, fault)()
        match message["method"]:
            case "initialize":
                info = {"name": "scripted", "version": "1"}
                return self.result({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info})
            case "tools/list":
                return self.result({"tools": upstream.tools})
            case "tools/call":
                return self.result({"content": [], "structuredContent": message["params"]["arguments"]})
        return self.reply(b"", 400 if "id" in message else 202)

    def do_GET(self):
        if self.headers["Last-Event-ID"] != "7":
            return self.reply(b"", 405)
        answer = {"jsonrpc": "2.0", "id": self.server.upstream.unanswered, "result": {"content": []}}
        return self.reply(f"data: {json.dumps(answer)}\n\n".encode(), headers={"Content-Type": "text/event-stream"})

    def do_DELETE(self):
        self.reply(b"", 405)

    def sessionless(self):
        self.upstream.session = ""
        self.result({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})

    def set_cookie(self):
        body = json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "result": {"content": []}}).encode()
        self.reply(body, headers={"Set-Cookie": "login=ann"})

    def end_stream_early(self):
        self.upstream.unanswered = self.message["id"]
        self.reply(b"id: 7\r\nretry: 1\r\ndata:\r\n\r\n", headers={"Content-Type": "text/event-stream"})

    def end_stream_and_die(self):
        self.upstream.close()
        self.end_stream_early()

    def hang(self):
        self.upstream.released.wait(280)

    def hang_up(self):
        self.connection.close()

    def garbage(self):
        self.reply(b"\xff<html>private words")

    def wrong_shape(self):
        self.result({"tools": "private words", "content": "private words"})

    def endless_pages(self):
        self.result({"tools": [tool(f"t{len(self.upstream.requests)}_{n}") for n in range(100)], "nextCursor": "more"})

    def endless_empty_pages(self):
        self.result({"tools": [], "nextCursor": "more"})

    def endless_body(self, content_type="application/json"):
        self.reply(b"data: ", headers={"Content-Type": content_type, "Content-Length": str(2**40)})
        with suppress(OSError):
            while True:
                self.wfile.write(b"x" * 2**16)

    def endless_event(self):
        self.endless_body("text/event-stream")

    def compressed(self):
        self.reply(gzip.compress(b" " * 2**24), headers={"Content-Encoding": "gzip"})

    def redirect(self):
        self.reply(b"", 307, {"Location": self.upstream.elsewhere})

    def speak_of_a_session(self):
        error = {"code": -32000, "message": "Order saved, but there is no valid session at the checkout"}
        self.reply(json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "error": error}).encode(), 400)

    def forget_the_session(self):
        del self.upstream.faults["tools/call"]
        error = {"code": -32000, "message": "Bad Request: No valid session ID provided"}
        self.reply(json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "error": error}).encode(), 400)

    def unauthorized(self):
        self.reply(b"", 401)

    def quote_credentials(self):
        error = {"code": -32602, "message": f"bad key {self.headers['X-Key']}"}
        self.reply(json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "error": error}).encode())

    def result(self, result):
        body = json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "result": result}).encode()
        self.reply(body, headers={"Mcp-Session-Id": self.upstream.session})

    def reply(self, body, status=200, headers=None):
        with suppress(OSError):
            self.send_response(status)
            for header in ({"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {})).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *args):
        pass
