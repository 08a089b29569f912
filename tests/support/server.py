"""A real installation: a home, the ``samovar`` command, and ``serve`` with all its processes."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil

from tests.support import accounts
from tests.support.waiting import free_port, until

SAMOVAR = str(Path(sys.executable).with_name("samovar"))
#: The PATH of an ordinary user on Debian.
STOCK_PATH = "/usr/local/bin:/usr/bin:/bin"


class Installation:
    """Its processes get nothing of the environment that the tests run in."""

    def __init__(self, home, **environment):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.env = {"PATH": STOCK_PATH, "HOME": str(self.home.parent), "SAMOVAR_HOME": str(self.home), **environment}
        self.launcher = []
        self.executable = SAMOVAR
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_file = self.home.with_name(f"{self.home.name}.log")
        self.process = None

    def hand_to_an_ordinary_user(self):
        """From now on its processes are not root's, whoever runs the tests."""
        self.launcher = accounts.launcher(owning=self.home.parent)

    def run(self, *arguments, check=True, input="", env=None):
        done = subprocess.run(
            [*self.launcher, self.executable, *map(str, arguments)],
            env={**self.env, **(env or {})},
            input=input,
            capture_output=True,
            text=True,
            cwd=self.home.parent,
        )
        assert not check or done.returncode == 0, f"samovar {arguments} failed:\n{done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def token(self, name, *scopes, options=()):
        return self.run("token", "create", name, *options, *(f"--scope={scope}" for scope in scopes)).stdout.strip()

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=60)

    def start(self, *options, wait=True):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [*self.launcher, self.executable, "serve", "--port", str(self.port), *options],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.home.parent,
            )
        return self.wait() if wait else self

    def wait(self, role=""):
        until(lambda: self.healthy(role), "/healthz")
        return self

    def healthy(self, role="", *, within=60):
        assert self.process.poll() is None, f"serve ended:\n{self.log}"
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{self.url}/healthz?role={role}", verify=False, timeout=within).status_code == 200
        return False

    def processes(self):
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def child(self, *role):
        """The process that the supervisor started for a role, such as ("worker", "turns")."""
        for process in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if tuple(" ".join(process.cmdline()).split()[1 : 1 + len(role)]) == role:
                    return process
        return None

    def kill(self):
        """SIGKILL every process of the server, as a power cut would."""
        if self.process and self.process.poll() is None:
            everyone = set()
            while running := set(self.processes()) - everyone:  # stopped first, or a new child would be missed
                for process in running:
                    with suppress(psutil.NoSuchProcess):
                        process.suspend()
                everyone |= running
            for process in everyone:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            until(lambda: not any(map(is_alive, everyone)), "the killed processes to end")

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            self.process.wait(120)

    @property
    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""


@contextmanager
def signed_in(url, password):
    """A client with the session of the user admin."""
    with httpx2.Client(base_url=url, follow_redirects=True, timeout=60) as browser:
        page = browser.get("/")
        form = {"username": "admin", "password": password, "next": "/admin/"}
        form["csrfmiddlewaretoken"] = browser.cookies["samovar_csrf"]
        assert browser.post(page.url, data=form).url.path == "/admin/"
        yield browser


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
