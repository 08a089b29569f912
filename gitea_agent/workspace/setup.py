"""A repository's set-up command: run once, in a sandbox, on the base branch's code, and then cached."""

import hashlib
import json
import os
import re
import subprocess
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import translate
from itertools import islice
from pathlib import Path
from string import Template

import msgspec
from django.conf import settings

from gitea_agent.messages.failures import Failure
from gitea_agent.models import Repository
from gitea_agent.sandbox.grants import Sandbox
from gitea_agent.workspace import folders, history, lfs, line_ends, submodules
from gitea_agent.workspace.build_output import MARKERS
from gitea_agent.workspace.git import Git, Remote
from gitea_agent.workspace.mirror import Mirror
from gitea_agent.workspace.workspace import JUNK
from samovar.home import write_private

LOCK_FILES = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "package.json", "pnpm-workspace.yaml"),
    *("requirements*.txt", "requirements/*.txt", "constraints*.txt", "pylock*.toml", "pyproject.toml", "setup.py"),
    *("setup.cfg", "go.mod", "go.sum", "Cargo.toml", "pom.xml", "*.gradle", "*.gradle.kts", "*.lockfile"),
)
#: A new folder with more entries than this is taken to hold dependencies.
MOST_PARTS = 200
PROGRAM_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
#: Copies of what is installed already, which no workspace needs again.
_DOWNLOADS = (".cache/pip", ".cache/uv", ".npm/_cacache", ".npm/_logs")


class Manifest(msgspec.Struct, frozen=True):
    id: str
    commit: str
    #: What the command made in the checkout.
    outputs: list[str]
    #: The text files and symbolic links that hold the cache's own path, from its root.
    relocations: list[str]
    #: The new folders in which outputs lie, and in which the agent may put files of its own.
    folders: list[str] = []


@dataclass(frozen=True)
class Cache:
    root: Path

    @property
    def source(self) -> Path:
        """Where the command ran. Afterwards it holds only what the command made."""
        return self.root / "source"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def manifest(self) -> Path:
        """It is written last, where the command cannot write."""
        return self.root / "manifest.json"

    def read(self) -> Manifest | None:
        # Not msgspec's own JSON, which has no way to write a file name that is not UTF-8.
        return Manifest(**json.loads(self.manifest.read_text())) if self.manifest.exists() else None


def cache_for(repository: Repository, branch: str, commit: str, mirror: Mirror) -> Cache:
    """Each branch has its own, so that code on one can never poison the builds of another."""
    inputs = inputs_among(repository, mirror.listing(commit))
    recipe = [branch, repository.in_force.setup, repository.readable_paths, repository.environment, inputs]
    key = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]
    return Cache(folders.of_repository(repository.pk) / "setup" / key)


def inputs_among(repository: Repository, entries: list[str]) -> list[str]:
    """Those whose change repeats the set-up. Each is a path, or a line of ``git ls-tree``."""
    patterns = (*LOCK_FILES, *repository.setup_inputs)
    wanted = re.compile("|".join(translate(f"*[\t/]{pattern}") for pattern in patterns))
    endings = tuple(re.split(r"[*?\]]", pattern)[-1] for pattern in patterns)
    return [entry for entry in entries if entry.endswith(endings) and wanted.match(f"/{entry}")]


def sandbox_for(repository: Repository, folder: Path, scratch: Path, home: Path) -> Sandbox:
    """What the operator allows this repository, in set-up and in turns alike."""
    toolchains = [Path(path) for path in repository.readable_paths]
    tools = {"SAMOVAR_TOOLS": str(home)}
    pairs = (line.partition("=") for line in repository.environment)
    return Sandbox(
        folder,
        scratch,
        home,
        writable=[folder / ".git"],  # it is read-only otherwise
        readable=[*toolchains, Mirror.of(repository.pk).objects],
        programs=[
            *(folder / name for name in PROGRAM_FOLDERS),
            *(path / "bin" for path in [home, home / ".local", *map(Path.resolve, toolchains)]),
        ],
        domains=[domain.lower() for domain in repository.domains],
        variables={**tools, **{name: Template(value).safe_substitute(tools) for name, _, value in pairs}},
    )


@dataclass(frozen=True)
class Recipe:
    repository: Repository
    remote: Remote
    branch: str
    commit: str
    #: Runs the command in that sandbox, and raises a ``Failure`` unless it works.
    run: Callable[[Sandbox], None]


def ensure(cache: Cache, recipe: Recipe) -> bool:
    """Fill the cache unless it is filled, and tell whether that was needed."""
    with folders.locked(cache.root, seconds=settings.SETUP_SECONDS):
        if cache.manifest.exists():
            cache.manifest.touch()
            return False
        _fill(cache, recipe)
        return True


def refill(cache: Cache, recipe: Recipe) -> Manifest:
    """Whatever is cached, which stays if this fails."""
    earlier = cache.root.with_suffix(".earlier")
    with folders.locked(cache.root, seconds=settings.SETUP_SECONDS):
        if cache.manifest.exists():
            folders.remove(earlier)
            cache.root.rename(earlier)
        try:
            return _fill(cache, recipe)
        finally:
            if earlier.exists() and not cache.manifest.exists():
                folders.remove(cache.root)
                earlier.rename(cache.root)
            folders.remove(earlier)


def _fill(cache: Cache, recipe: Recipe) -> Manifest:
    mirror, scratch, commit = Mirror.of(recipe.repository.pk), cache.root / "scratch", recipe.commit
    cache.manifest.unlink(missing_ok=True)
    folders.remove(cache.root)
    cache.source.mkdir(parents=True)
    config = {**lfs.config(mirror.directory), "core.bare": "false"}
    git = Git(cache.root / "host.git", cache.source, config=config, objects=mirror.objects)
    git.init(recipe.remote.object_format)
    line_ends.enforce(git, line_ends.rules(mirror.attribute_files(commit)))
    git.reaching(recipe.remote)("read-tree", "--reset", "-u", commit)
    submodules.fill(
        recipe.remote, git, cache.source, mirrors=mirror.directory.parent, commit=commit, declared_in=commit
    )
    history.expose(git, mirror, head=commit, branch=recipe.branch, lfs_files=lfs.tracked(git))
    try:
        recipe.run(sandbox_for(recipe.repository, cache.source, scratch, cache.home))
    except Failure:
        folders.remove(cache.root)  # it may be what fills the disk
        raise

    subprocess.run(["chmod", "-R", "u+rwX", cache.root], check=False)
    made = [path.rstrip("/") for path in git.items("ls-files", "-z", "--others", "--directory")]
    parts = [part for path in made for part in _parts(git, cache.source, path)]
    parts = [path for path in parts if "__pycache__" not in Path(path).parts and path.isprintable()]
    outputs, shared = ([path for path in parts if path.endswith("/") == wanted] for wanted in (False, True))
    # Whatever still points here must fail, rather than test the base branch's code.
    spent = [folders.inside(cache.source, path) for path in [".git", *git.items("ls-files", "-z")]]
    for path in filter(None, [scratch, *spent, *(folders.inside(cache.home, name) for name in _DOWNLOADS)]):
        folders.remove(path)
    manifest = Manifest(uuid.uuid4().hex, commit, outputs, _holding_the_path_of(cache), shared)
    write_private(cache.manifest, json.dumps(msgspec.structs.asdict(manifest)))
    return manifest


def _parts(git: Git, source: Path, name: str) -> list[str]:
    """A folder of dependencies is one output. Any other, such as ``tests`` for ``tests/data/sample``, is its files.

    Such a folder is listed too, with a slash at its end.
    """
    path = source / name
    if path.is_symlink() or not path.is_dir() or not git.attempt("check-ignore", "--quiet", f"./{name}/").returncode:
        return [name]
    entries = sorted(entry.name for entry in path.iterdir())
    is_large = len(entries) > 1 and next(islice(path.rglob("*"), MOST_PARTS, None), None)
    if is_large or f"{path.name}/" in JUNK or path.suffix == ".egg-info" or {".git", *MARKERS} & set(entries):
        return [name]
    return [f"{name}/", *(part for entry in entries for part in _parts(git, source, f"{name}/{entry}"))]


def _holding_the_path_of(cache: Cache) -> list[str]:
    places = [cache.source.name, cache.home.name]
    texts = ["grep", "-r", "-l", "-Z", "-I", "-F", "-e", str(cache.root), *places]
    links = ["find", *places, "-lname", f"*/setup/{cache.root.name}/*", "-print0"]
    found = b"".join(subprocess.run(each, cwd=cache.root, capture_output=True).stdout for each in (texts, links))
    return os.fsdecode(found).split("\0")[:-1]
