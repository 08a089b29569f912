"""What the agent's commands may touch, as Codex configuration. It overrides the operator's config.toml."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from codex_cli_bin import bundled_package_dir, bundled_path_dir

from samovar.core.outbound import ca_environment, ca_file

PROFILE = "samovar-task"
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
#: Each of these would give the model a tool, or run a program, that the hub does not govern.
_FEATURES_OFF = (
    *("apps", "plugins", "remote_plugin", "tool_suggest", "skill_mcp_dependency_install", "hooks", "memories"),
    *("browser_use", "browser_use_external", "in_app_browser", "computer_use", "image_generation"),
    *("multi_agent", "goals", "shell_snapshot"),
    "unbounded_connection_retries",  # or a turn would stay open for as long as the model is unreachable
)


@dataclass(frozen=True)
class Sandbox:
    folder: Path
    #: Holds the commands' own home and temporary folder.
    scratch: Path
    writable: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)
    programs: list[Path] = field(default_factory=list)
    domains: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def furnish(self) -> None:
        """Fill ``scratch``, which must be new.

        Codex looks for bubblewrap on the commands' PATH before it enters the sandbox. So ``programs``, which a
        command may be able to write, join PATH only inside it, through the shell's start-up file.
        """
        self.scratch.mkdir(parents=True)
        for name in ("home", "tmp"):
            (self.scratch / name).mkdir()
        programs = "".join(f"{shlex.quote(str(folder))}:" for folder in self.programs)
        self._shell_start.write_text(f'export PATH={programs}"$PATH"\n')

    @property
    def _shell_start(self) -> Path:
        return self.scratch / "home" / ".zshenv"

    def arguments(self) -> list[str]:
        """For Codex's command line, so that they hold for threads and for single commands alike."""
        return [part for key, value in self._config().items() for part in ("-c", f"{key}={_inline(value)}")]

    def _config(self) -> dict[str, Any]:
        readable = [bundled_package_dir(), ca_file(), *self.readable]
        filesystem = {
            ":minimal": "read",
            **{str(path): "read" for path in readable if path.exists()},
            **{str(path): "write" for path in (self.folder, self.scratch, *self.writable)},
        }
        # With the network simply off, asyncio and Node break, as they need sockets. Behind Codex's proxy a command
        # has a loopback of its own, and reaches the listed domains alone, private addresses among them.
        network = {"enabled": True, "allow_local_binding": True, "domains": dict.fromkeys(self.domains, "allow")}
        return {
            "default_permissions": PROFILE,
            f"permissions.{PROFILE}": {"filesystem": filesystem, "network": network},
            "shell_environment_policy": {"inherit": "none", "set": self._environment()},
            "allow_login_shell": False,  # /etc/profile would reset PATH
            # Or Codex would obey the repository's own .codex/config.toml, outside the sandbox.
            "projects": {str(self.folder): {"trust_level": "untrusted"}},
            "features": {
                **dict.fromkeys(_FEATURES_OFF, False),
                "network_proxy": True,
                "default_mode_request_user_input": True,
            },
            "agents.enabled": False,
            "web_search": "disabled",
            "notify": [],
            "check_for_update_on_startup": False,
            "suppress_unstable_features_warning": True,
        }

    def _environment(self) -> dict[str, str]:
        path = [*SYSTEM_PATH, *filter(None, [bundled_path_dir()])]
        return {
            "HOME": str(self.scratch / "home"),
            "TMPDIR": str(self.scratch / "tmp"),
            "PATH": os.pathsep.join(map(str, path)),
            "BASH_ENV": str(self._shell_start),
            "LANG": "C.UTF-8",
            **ca_environment(),
            **self.variables,
        }


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    return tomlkit.item(value).as_string()
