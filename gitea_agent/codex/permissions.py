"""What the agent's commands may touch, as Codex configuration. It overrides the operator's config.toml."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from codex_cli_bin import bundled_package_dir, bundled_path_dir
from django.conf import settings

from gitea_agent.messages.failures import Failure
from samovar.core.outbound import ca_environment, ca_file

PROFILE = "samovar-task"
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
#: What Codex's ``:minimal`` shows.
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store", "/run/current-system/sw")
#: Codex does not report a command that fails within 150 ms with words such as "Permission denied". So that the task's
#: page has it all the same, the outermost shell takes longer than that to fail.
_FAIL_SLOWLY = """\
if [ -z "${SAMOVAR_SHELL-}" ]; then
  export SAMOVAR_SHELL=1
  trap '[ $? = 0 ] || /bin/sleep 0.2' EXIT
fi
"""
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
    #: Holds the commands' temporary folder and their shell's start-up file.
    scratch: Path
    home: Path
    writable: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)
    programs: list[Path] = field(default_factory=list)
    domains: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def furnish(self) -> None:
        """Fill ``scratch``, which must be new."""
        self.scratch.mkdir(parents=True)
        (self.scratch / "tmp").mkdir()
        self.home.mkdir(exist_ok=True)
        self._shell_start.write_text(_FAIL_SLOWLY)

    @property
    def _shell_start(self) -> Path:
        return self.scratch / ".zshenv"

    def arguments(self) -> list[str]:
        """For Codex's command line, so that they hold for threads and for single commands alike."""
        return [part for key, value in self._config().items() for part in ("-c", f"{key}={_inline(value)}")]

    def _config(self) -> dict[str, Any]:
        readable = [path for path in (bundled_package_dir(), ca_file(), *self.readable) if path.exists()]
        writable = [self.folder, self.scratch, self.home, *self.writable]
        filesystem = {
            ":minimal": "read",
            **dict.fromkeys(map(str, _mountable(readable, beside=writable)), "read"),
            **dict.fromkeys(map(str, writable), "write"),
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
            # Codex's own skills lie where no command can read them, and the workspace's may be a stranger's.
            "skills.include_instructions": False,
            "skills.bundled.enabled": False,
            "web_search": "disabled",
            "notify": [],
            "check_for_update_on_startup": False,
            "suppress_unstable_features_warning": True,
        }

    def _environment(self) -> dict[str, str]:
        path = [_folder_of_bubblewrap(), *self.programs, *SYSTEM_PATH]
        path += [folder.resolve() for folder in [bundled_path_dir()] if folder]
        return {
            "HOME": str(self.home),
            "TMPDIR": str(self.scratch / "tmp"),
            "PATH": os.pathsep.join(map(str, path)),
            "BASH_ENV": str(self._shell_start),
            "ZDOTDIR": str(self.scratch),
            "LANG": "C.UTF-8",
            **ca_environment(),
            **self.variables,
        }


def _folder_of_bubblewrap() -> Path:
    """Codex runs the first ``bwrap`` on the commands' PATH, outside the sandbox. So this folder, which no command
    can see, comes before those that they can write. The system's own has the permits that AppArmor may ask for.
    """
    program = (
        shutil.which("bwrap", path=os.pathsep.join(SYSTEM_PATH)) or bundled_package_dir() / "codex-resources/bwrap"
    )
    folder = settings.CODEX_HOME / "samovar-bwrap" / hashlib.sha256(os.fsencode(program)).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / "bwrap").symlink_to(program)
    if not os.access(folder / "bwrap", os.X_OK):
        raise Failure("sandbox_unavailable", shown=f"{program} cannot be run")
    return folder


def _mountable(paths: list[Path], *, beside: list[Path]) -> list[Path]:
    """The real place of each path. One that leads through a symbolic link is also mounted under its own name.

    That is left out where the sandbox already shows the link, as bubblewrap cannot mount anything onto one.
    """
    real = [path.resolve() for path in paths]
    shown = [*map(Path, _SYSTEM_FOLDERS), *beside, *real, *paths]
    return [*real, *(path for path in paths if not any(folder in shown for folder in path.parents))]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    return tomlkit.item(value).as_string()
