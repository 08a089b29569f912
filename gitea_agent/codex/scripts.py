"""Running a script in Codex's sandbox, without a model."""

import re
from collections.abc import Callable

from gitea_agent.codex.session import codex
from gitea_agent.sandbox import scripts
from gitea_agent.sandbox.grants import Sandbox

#: How curl, pip, uv, npm and Go pass on the 403 of the sandbox's proxy.
_PROXY_REFUSAL = re.compile(
    r"Domain not in allowlist|tunnel.{0,40}(403|unsuccessful)|403.{0,10}Forbidden|E403|error: 403"
)


def run_script(
    sandbox: Sandbox, script: str, seconds: float, watch: Callable[[], None], show: scripts.Show
) -> tuple[int | None, str]:
    """Its exit status, which is None if it ran out of time, and the end of its output."""
    with codex(sandbox, watch) as session:
        try:
            return scripts.run(session.execute, script, seconds, show)
        except TimeoutError:
            return None, ""


def shows_a_refused_domain(output: str) -> bool:
    return bool(_PROXY_REFUSAL.search(output))
