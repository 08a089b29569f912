"""A repository's set-up command: run once, in a sandbox, on the base branch's code, and then cached."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import translate
from pathlib import Path
from string import Template

from django.conf import settings

from gitea_agent.codex.sandbox import Sandbox
from gitea_agent.codex.session import codex
from gitea_agent.failures import Failure
from gitea_agent.gitea.forge import Forge
from gitea_agent.models import Repository
from gitea_agent.workspace import folders, submodules
from gitea_agent.workspace.workspace import Workspace

LOCK_FILES = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "package.json", "pnpm-workspace.yaml"),
    *("requirements*.txt", "requirements/*.txt", "constraints*.txt", "pylock*.toml", "pyproject.toml", "setup.py"),
    *("setup.cfg", "go.mod", "go.sum", "Cargo.toml", "pom.xml", "*.gradle", "*.gradle.kts", "*.lockfile"),
)
_PROGRAM_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
#: The output's end is what tells of a failure, and Codex keeps only its start.
_SCRIPT = '/bin/sh -ec "$1" >"$TMPDIR/setup.log" 2>&1; status=$?; tail -c 4000 "$TMPDIR/setup.log"; exit $status'
#: How curl, pip, uv, npm and Go pass on the 403 of the sandbox's proxy.
_PROXY_REFUSAL = re.compile(
    r"Domain not in allowlist|tunnel.{0,40}(403|unsuccessful)|403.{0,10}Forbidden|E403|error: 403"
)


@dataclass(frozen=True)
class Cache:
    root: Path

    @property
    def source(self) -> Path:
        """Where the command ran. Afterwards it holds only what the command made."""
        return self.root / "source"

    @property
    def tools(self) -> Path:
        return self.root / "tools"

    @property
    def manifest(self) -> Path:
        """Lists what the command made. It is written last, where the command cannot write."""
        return self.root / "outputs.json"


def cache_for(repository: Repository, workspace: Workspace, branch: str, commit: str) -> Cache:
    """Each branch has its own, so that code on one can never poison the builds of another."""
    patterns = (*LOCK_FILES, *repository.setup_inputs)
    wanted = re.compile("|".join(translate(f"*[\t/]{pattern}") for pattern in patterns))
    listing = workspace.mirror.git.items("ls-tree", "-r", "-z", commit)
    endings = tuple(re.split(r"[*?\]]", pattern)[-1] for pattern in patterns)
    inputs = [entry for entry in listing if entry.endswith(endings) and wanted.match(entry)]
    recipe = [branch, repository.setup_command, repository.readable_paths, repository.environment, inputs]
    key = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]
    return Cache(folders.of_repository(repository.pk) / "setup" / key)


def sandbox_for(repository: Repository, folder: Path, scratch: Path, cache: Cache | None) -> Sandbox:
    """What the operator allows this repository, in set-up and in turns alike."""
    toolchains = [Path(path) for path in repository.readable_paths]
    tools = {"SAMOVAR_TOOLS": str(cache.tools)} if cache else {}
    pairs = (line.partition("=") for line in repository.environment)
    return Sandbox(
        folder,
        scratch,
        readable=[*toolchains, *([cache.source, cache.tools] if cache else [])],
        programs=[
            *(folder / name for name in _PROGRAM_FOLDERS if cache),
            *(path / "bin" for path in [*([cache.tools] if cache else []), *toolchains]),
        ],
        domains=[domain.lower() for domain in repository.domains],
        variables={**tools, **{name: Template(value).safe_substitute(tools) for name, _, value in pairs}},
    )


def ensure(forge: Forge, workspace: Workspace, cache: Cache, commit: str, watch: Callable[[], None]) -> bool:
    """Fill the cache unless it is filled, and tell whether that was needed."""
    with folders.locked(cache.root, seconds=settings.SETUP_SECONDS):
        if cache.manifest.exists():
            cache.manifest.touch()
            return False
        folders.remove(cache.root)
        for folder in (cache.source, cache.tools):
            folder.mkdir(parents=True)
        git = replace(workspace.git, files=cache.source, index=cache.root / "index")
        git.reaching(forge)("read-tree", "--reset", "-u", commit)
        submodules.fill(forge, git, cache.source, commit=commit, declared_in=commit)
        _run(forge.repository, cache, watch)
        outputs = [path.rstrip("/") for path in git.items("ls-files", "-z", "--others", "--directory")]
        # An editable install that still points here must fail, rather than test the base branch's code.
        for path in git.items("ls-files", "-z"):
            if (file := folders.inside(cache.source, path)) and file.is_file():
                file.unlink()
        folders.remove(cache.root / "scratch")
        cache.manifest.write_text(json.dumps(outputs))
        return True


def _run(repository: Repository, cache: Cache, watch: Callable[[], None]) -> None:
    sandbox = replace(sandbox_for(repository, cache.source, cache.root / "scratch", cache), writable=[cache.tools])
    with codex(sandbox, watch) as session:
        try:
            status, output = session.run(_SCRIPT, _unix(repository.setup_command), seconds=settings.SETUP_SECONDS)
        except TimeoutError:
            raise Failure("setup_timeout") from None
    if status:
        raise Failure("domain_refused" if _PROXY_REFUSAL.search(output) else "setup_failed", shown=output)


def _unix(script: str) -> str:
    """A browser sends a text area with CRLF, which a shell takes as part of the last word."""
    return os.linesep.join(script.splitlines())
