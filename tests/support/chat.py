"""The webhooks of Feishu, DingTalk, WeCom and Slack, and a mail server, on loopback."""

import base64
import email.policy
import hashlib
import hmac
import json
import ssl
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class ChatServer(_Server):
    TOKEN = "f00dfeedf00dfeed"
    PATHS = {
        "feishu": "/open-apis/bot/v2/hook/",
        "dingtalk": "/robot/send?access_token=",
        "wecom": "/cgi-bin/webhook/send?key=",
        "slack": "/services/T01/B01/",
    }

    def __init__(self):
        self.texts, self.requests = defaultdict(list), 0
        #: What Feishu and DingTalk check signatures with.
        self.secret = ""
        #: A status and a body, in place of the service's own answer.
        self.fault = None
        super().__init__(_Webhook)

    def address(self, service):
        return f"http://{self.host}{self.PATHS[service]}{self.TOKEN}"


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests += 1
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        [service] = [name for name, path in ChatServer.PATHS.items() if self.path.startswith(path + ChatServer.TOKEN)]
        status, answer = self.server.fault or (200, getattr(self, service)(body))
        data = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Location", self.path)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def feishu(self, body):
        if secret := self.server.secret:
            at = body.get("timestamp", "0")
            if abs(int(at) - time.time()) > 3600 or body["sign"] != _sign(f"{at}\n{secret}", ""):
                return {"code": 19021, "msg": "sign match fail or timestamp is not within one hour from current time"}
        self.server.texts["feishu"].append(body["content"][body["msg_type"]])
        return {"code": 0, "msg": "success", "data": {}}

    def dingtalk(self, body):
        if secret := self.server.secret:
            query = dict(parse_qsl(urlsplit(self.path).query))
            at = query.get("timestamp", "0")
            if abs(int(at) / 1000 - time.time()) > 3600 or query["sign"] != _sign(secret, f"{at}\n{secret}"):
                return {"errcode": 310000, "errmsg": "sign not match"}
        self.server.texts["dingtalk"].append(body[body["msgtype"]]["content"])
        return {"errcode": 0, "errmsg": "ok"}

    def wecom(self, body):
        text = body[body["msgtype"]]["content"]
        if len(text.encode()) > 2048:
            return {"errcode": 40058, "errmsg": "text.content exceed max length 2048"}
        self.server.texts["wecom"].append(text)
        return {"errcode": 0, "errmsg": "ok"}

    def slack(self, body):
        self.server.texts["slack"].append(body["text"])
        return "ok"

    def log_message(self, *arguments):
        pass


def _sign(key, text):
    return base64.b64encode(hmac.new(key.encode(), text.encode(), hashlib.sha256).digest()).decode()


class MailServer(_Server):
    """It offers sign-in only under TLS. ``certificate`` is its own CA."""

    def __init__(self, folder):
        self.letters, self.sign_ins, self.refuses, self.tls_at_once = [], [], False, False
        self.certificate = folder / "mail.pem"
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=mail")
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        pem = serialization.Encoding.PEM
        self.certificate.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / "mail.key").write_bytes(private)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, folder / "mail.key")
        super().__init__(_Smtp)

    def handle_error(self, request, client_address):
        """A client that distrusts the certificate hangs up."""


class _Smtp(StreamRequestHandler):
    def handle(self):
        server, recipients = self.server, []
        if server.tls_at_once:
            self.encrypt()
        self.say("220 ready")
        while line := self.rfile.readline().decode().strip():
            verb, _, rest = line.partition(" ")
            match verb.upper():
                case "EHLO":
                    encrypted = isinstance(self.connection, ssl.SSLSocket)
                    self.say("250-mail\r\n250 " + ("AUTH PLAIN" if encrypted else "STARTTLS"))
                case "STARTTLS":
                    self.say("220 go on")
                    self.encrypt()
                case "AUTH":
                    server.sign_ins.append(base64.b64decode(rest.split()[1]).decode().split("\0")[1:])
                    self.say("235 welcome")
                case "RCPT":
                    recipients.append(rest[4:-1])
                    self.say(f"550 no {rest} here" if server.refuses else "250 ok")
                case "DATA":
                    self.say("354 go on")
                    data = b"".join(iter(self.rfile.readline, b".\r\n"))
                    server.letters.append((recipients, email.message_from_bytes(data, policy=email.policy.default)))
                    self.say("250 taken")
                case _:
                    self.say("250 ok")
        self.connection.close()

    def encrypt(self):
        self.connection = self.server.tls.wrap_socket(self.connection, server_side=True)
        self.rfile = self.connection.makefile("rb")

    def say(self, text):
        self.connection.sendall(f"{text}\r\n".encode())
