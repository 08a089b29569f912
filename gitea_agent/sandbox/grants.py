"""What the agent's commands may touch."""

from dataclasses import dataclass, field
from pathlib import Path

#: The sandbox mounts read-only folders of these names in the working folder.
MOUNT_POINTS = (".agents", ".aws", ".codex")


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
