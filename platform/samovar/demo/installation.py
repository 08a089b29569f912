"""The demo's Samovar: an ordinary installation, in a home of its own."""

import os
import site
import sys
from pathlib import Path

from samovar.core.outbound import network_environment
from samovar.demo.server import HOST, Server

#: Codex asks no other host for news or plugins.
CODEX_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { apps = false, plugins = false, remote_plugin = false }
"""
_INHERITED = ("PATH", "LANG", "LC_ALL", "TZ", "PYTHONPATH", "LD_LIBRARY_PATH", "SAMOVAR_CA_BUNDLE")


class Installation(Server):
    name = "Samovar"
    health_path = "/healthz"

    def __init__(self, folder: Path) -> None:
        self.home = folder / "home"
        for each in (self.home / "codex", folder / "tmp", folder / "user"):
            each.mkdir(parents=True)
        (self.home / "codex" / "config.toml").write_text(CODEX_CONFIG)
        environment = network_environment() | {name: os.environ[name] for name in _INHERITED if name in os.environ}
        direct = ",".join(filter(None, [environment.get("no_proxy"), HOST, "localhost"]))
        environment |= {
            "no_proxy": direct,
            "NO_PROXY": direct,
            "HOME": str(folder / "user"),
            "TMPDIR": str(folder / "tmp"),
            "PYTHONUSERBASE": site.getuserbase(),  # for a Samovar that was installed with `pip install --user`
            "SAMOVAR_HOME": str(self.home),
        }
        super().__init__(folder, [sys.executable, "-m", "samovar"], environment)

    @property
    def password(self) -> str:
        return (self.home / "first-password").read_text().strip()

    def new_token(self, name: str, scope: str, *options: str) -> str:
        return self.run("token", "create", name, f"--scope={scope}", *options).strip()
