"""The Gitea agent. What differs between repositories is set on each repository instead."""

import shlex

from samovar.settings import env
from samovar.settings.base import HOME

CODEX_HOME = env.path(
    "SAMOVAR_CODEX_HOME",
    HOME / "codex",
    "The CODEX_HOME whose config.toml and login choose the model.",
    shown="`codex` in the home",
)
GITEA_MCP_COMMAND: list[str] = env.read(
    "SAMOVAR_GITEA_MCP_COMMAND",
    [],
    "The official gitea-mcp, such as `gitea-mcp -t stdio`, in place of Samovar's own tools.",
    shlex.split,
)

MAX_TURNS = env.number("SAMOVAR_MAX_TURNS", 0, "How many tasks may run at once, on all machines. 0 is no limit.")
TURN_MEMORY_MB = env.number(
    "SAMOVAR_TURN_MEMORY_MB", 500, "A machine starts a task only with this many MB free for it, and for each that runs."
)
DISK_RESERVE_GB = env.number(
    "SAMOVAR_DISK_RESERVE_GB",
    4,
    "No task starts with fewer GB of disk free, and those that run stop at half. It is at most a tenth of the disk.",
)
START_SECONDS = env.number("SAMOVAR_START_SECONDS", 60, "How long Codex and its tools may take to start.", minimum=1)
STALL_SECONDS = env.number("SAMOVAR_STALL_SECONDS", 600, "How long a turn may go without any progress.", minimum=1)
SETUP_SECONDS = env.number("SAMOVAR_SETUP_SECONDS", 1800, "How long a repository's set-up may take.", minimum=1)
CHECK_SECONDS = env.number("SAMOVAR_CHECK_SECONDS", 1800, "How long a repository's check may take.", minimum=1)
MEND_TURNS = env.number("SAMOVAR_MEND_TURNS", 2, "How many turns the agent gets to mend a failing check.", minimum=0)
GIT_SECONDS = env.number("SAMOVAR_GIT_SECONDS", 1800, "How long one git command may take.", minimum=1)
GITEA_SECONDS = env.number("SAMOVAR_GITEA_SECONDS", 30, "How long to wait for an answer from Gitea.", minimum=1)
LEASE_SECONDS = env.number(
    "SAMOVAR_LEASE_SECONDS", 60, "How long a silent worker keeps its task before another takes it.", minimum=3
)
RETRY_SECONDS = env.number("SAMOVAR_RETRY_SECONDS", 5, "The pause before a first retry. It doubles, up to ten minutes.")
RECEIPT_SECONDS = env.number("SAMOVAR_RECEIPT_SECONDS", 10, "The least time between two edits of a receipt.", minimum=1)
REVIEW_SETTLE_SECONDS = env.number(
    "SAMOVAR_REVIEW_SETTLE_SECONDS",
    30,
    "How long an automatic review waits for another push. In all, it waits at most ten times as long.",
)
POLL_SECONDS = env.number(
    "SAMOVAR_POLL_SECONDS", 60, "How often to ask Gitea for requests that no webhook brought.", minimum=1
)

ATTACHMENT_MB = env.number("SAMOVAR_ATTACHMENT_MB", 20, "The largest attachment that is fetched for the agent, in MB.")
WORKSPACE_GB = env.number(
    "SAMOVAR_WORKSPACE_GB", 50, "Above this many GB of workspaces on a machine, the idlest clean checkouts are removed."
)
DELIVERY_DAYS = env.number("SAMOVAR_DELIVERY_DAYS", 30, "How long the record of a delivery is kept.", minimum=1)
