"""A sandbox as Codex's configuration. It overrides the operator's config.toml."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from codex_cli_bin import bundled_package_dir, bundled_path_dir
from django.conf import settings

from gitea_agent.messages.failures import Failure
from gitea_agent.sandbox.grants import Sandbox
from samovar.core.outbound import ca_environment, ca_file

PROFILE = "samovar-task"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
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


def furnish(sandbox: Sandbox) -> None:
    """Fill ``scratch``, which must be new."""
    sandbox.scratch.mkdir(parents=True)
    (sandbox.scratch / "tmp").mkdir()
    sandbox.home.mkdir(exist_ok=True)
    _shell_start(sandbox).write_text(_FAIL_SLOWLY)


def _shell_start(sandbox: Sandbox) -> Path:
    return sandbox.scratch / ".zshenv"


def arguments(sandbox: Sandbox) -> list[str]:
    """For Codex's command line, so that they hold for threads and for single commands alike."""
    return [part for key, value in _config(sandbox).items() for part in ("-c", f"{key}={_inline(value)}")]


def _config(sandbox: Sandbox) -> dict[str, Any]:
    readable = [path for path in (bundled_package_dir(), ca_file(), *sandbox.readable) if path.exists()]
    writable = [sandbox.folder, sandbox.scratch, sandbox.home, *sandbox.writable]
    filesystem = {
        ":minimal": "read",
        **dict.fromkeys(map(str, _mountable(readable, beside=writable)), "read"),
        **dict.fromkeys(map(str, writable), "write"),
    }
    # With the network simply off, asyncio and Node break, as they need sockets. Behind Codex's proxy a command
    # has a loopback of its own, and reaches the listed domains alone, private addresses among them.
    network = {"enabled": True, "allow_local_binding": True, "domains": dict.fromkeys(sandbox.domains, "allow")}
    return {
        "default_permissions": PROFILE,
        f"permissions.{PROFILE}": {"filesystem": filesystem, "network": network},
        "shell_environment_policy": {"inherit": "none", "set": _environment(sandbox)},
        "allow_login_shell": False,  # /etc/profile would reset PATH
        # Or Codex would obey the repository's own .codex/config.toml, outside the sandbox.
        "projects": {str(sandbox.folder): {"trust_level": "untrusted"}},
        "features": {
            **dict.fromkeys(_FEATURES_OFF, False),
            "network_proxy": True,
            "default_mode_request_user_input": True,
            # Or a mention that joins the turn would throw away the model's answer under way, paid for and uncounted.
            "instant_interrupt": False,
        },
        "tools.update_plan.enabled": True,
        "agents.enabled": False,
        # Codex's own skills lie where no command can read them, and the workspace's may be a stranger's.
        "skills.include_instructions": False,
        "skills.bundled.enabled": False,
        "web_search": "disabled",
        "notify": [],
        "check_for_update_on_startup": False,
        "suppress_unstable_features_warning": True,
    }


def _environment(sandbox: Sandbox) -> dict[str, str]:
    path = [_folder_of_bubblewrap(), *sandbox.programs, sandbox.variables.get("PATH", SYSTEM_PATH)]
    path += [folder.resolve() for folder in [bundled_path_dir()] if folder]
    return {
        "HOME": str(sandbox.home),
        "TMPDIR": str(sandbox.scratch / "tmp"),
        "BASH_ENV": str(_shell_start(sandbox)),
        "ZDOTDIR": str(sandbox.scratch),
        "LANG": "C.UTF-8",
        **ca_environment(),
        **sandbox.variables,
        "PATH": os.pathsep.join(map(str, path)),
    }


def _folder_of_bubblewrap() -> Path:
    """Codex runs the first ``bwrap`` on the commands' PATH outside the sandbox, skipping folders that they can write.

    As a second guard, this folder comes before those. The system's own has the permits that AppArmor may ask for.
    """
    program = shutil.which("bwrap", path=SYSTEM_PATH) or bundled_package_dir() / "codex-resources/bwrap"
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
