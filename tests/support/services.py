"""A real PostgreSQL and a real Redis on loopback.

``python -m tests.support.services COMMAND...`` runs a command with SAMOVAR_TEST_DATABASE_URL set to a new server.
"""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import redis

from tests.support import tools
from tests.support.waiting import free_port, until

PASSWORD = "services-password-7d41c0"


def sql(url, statement, parameters=None):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None


class Service:
    stop_signal = signal.SIGKILL

    def __init__(self):
        # Not under pytest's folder, which the user that PostgreSQL runs as cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix=f"samovar-{type(self).__name__.lower()}-"))
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self.process = None

    def start(self):
        output = self.folder / "output.log"
        with output.open("a") as log:
            self.process = subprocess.Popen(self.command(), user=self.user, cwd=self.folder, stdout=log, stderr=log)

        def ready():
            assert self.process.poll() is None, output.read_text()
            with suppress(psycopg.OperationalError, redis.ConnectionError):
                return self.answers()

        until(ready, f"{type(self).__name__} to start", every=0.05)
        return self

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class PostgreSQL(Service):
    """``stop`` is a crash: connections are cut, and the next start recovers from the write-ahead log."""

    stop_signal = signal.SIGQUIT

    def __init__(self, durable=False):
        super().__init__()
        self.durable = durable
        self._names = itertools.count(1)
        (self.folder / "password").write_text(PASSWORD)
        options = ["--username=samovar", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        initdb = [tools.find("postgres").with_name("initdb"), *options, "--locale=C", "data"]
        subprocess.run(initdb, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def command(self):
        options = [f"--port={self.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        return [tools.find("postgres"), "-D", "data", *options, f"--fsync={self.durable}", "--max_connections=300"]

    def answers(self):
        return sql(self.url(), "SELECT 1")

    def url(self, name="postgres"):
        return f"postgresql://samovar:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def database(self, template="template0"):
        """The URL of a new database."""
        name = f"samovar{next(self._names)}"
        sql(self.url(), f"CREATE DATABASE {name} TEMPLATE {template.rpartition('/')[2]}")
        return self.url(name)


class Redis(Service):
    """It keeps nothing, so it starts again empty."""

    def command(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
        return [tools.find("redis-server"), *options]

    def answers(self):
        with closing(redis.Redis.from_url(self.url)) as client:
            return client.ping()

    @property
    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"


if __name__ == "__main__":
    if not tools.find("postgres"):
        print("Left out: PostgreSQL is not installed.", file=sys.stderr)
        sys.exit(os.environ.get("CI") == "true")
    with closing(PostgreSQL()) as server:
        sys.exit(subprocess.call(sys.argv[1:], env={**os.environ, "SAMOVAR_TEST_DATABASE_URL": server.start().url()}))
