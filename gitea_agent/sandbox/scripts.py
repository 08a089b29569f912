"""Running a shell script in a sandbox, without a model."""

import shlex
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from gitea_agent.messages.failures import Failure

OUTPUT_BYTES = 4000
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_EXIT_ON_FAILURE = 'samovar_status=$?; [ "$samovar_status" = 0 ] || exit "$samovar_status"'

Show = Callable[[bytes], None]
#: Runs a command in an open sandbox for at most so many seconds, and gives its exit status.
Execute = Callable[[list[str], float, Show], int]


def run(execute: Execute, script: str, seconds: float, show: Show = lambda output: None) -> tuple[int, str]:
    """It ends at the first command that fails. This gives its exit status, and the end of what ``show`` was given."""
    end = b""

    def listen(output: bytes) -> None:
        nonlocal end
        show(output)
        end = (end + output)[-OUTPUT_BYTES:]

    # It starts as the agent's own commands do.
    status = execute(["/bin/sh", "-c", 'exec 2>&1; . "$BASH_ENV"; /bin/sh -ec "$1"', "sh", script], seconds, listen)
    return status, end.decode(errors="replace")


def prove(execute: Execute, private: list[Path], seconds: float) -> None:
    """Raise unless the sandbox starts, and hides these files."""
    look = f'for file in {shlex.join(map(str, private))}; do if test -e "$file"; then exit 86; fi; done; echo closed'
    status, output = run(execute, look, seconds)
    if status == 86:
        raise Failure("sandbox_open")
    if status in _KILLED:
        raise Failure("codex_crashed", "its sandbox was killed while it started")
    if status or "closed" not in output:
        raise Failure("sandbox_unavailable", shown=output)


def strict(script: str) -> str:
    """With an exit after each whole command that fails. ``sh -e`` goes on after ``a && b`` where ``a`` fails."""
    lines, command = [], ""
    for line in script.split("\n"):
        lines.append(line)
        command += f"{line}\n"
        if not (line.endswith("\\") or _is_unfinished(command)):
            lines.append(_EXIT_ON_FAILURE)
            command = ""
    return "\n".join(lines)


def _is_unfinished(command: str) -> bool:
    """``-n`` runs nothing. A stray ``)`` is an error unless it lies in a here-document that is still open."""

    def parses(text: str) -> bool:
        return not subprocess.run(["/bin/sh", "-n"], input=text, capture_output=True, text=True, check=False).returncode

    return not parses(command) or ("<<" in command and parses(f"{command})\n"))
