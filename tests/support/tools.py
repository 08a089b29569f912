"""Where the tests find the real programs that ``scripts/install-test-tools`` installs."""

import os
import shutil
from pathlib import Path

# Gitea and PostgreSQL refuse to run as root, and the user they then run as cannot read root's home.
_CACHE = Path("/var/cache") if os.geteuid() == 0 else Path.home() / ".cache"
ROOT = Path(os.environ.get("SAMOVAR_TEST_TOOLS", _CACHE / "samovar-tests"))

_INSTALLED = {
    "gitea": "gitea/bin/gitea",
    "git-lfs": "gitea/bin/git-lfs",
    "postgres": "services/bin/postgres",
    "redis-server": "services/bin/redis-server",
    "node": "node/bin/node",
    "conformance": "npm/node_modules/.bin/conformance",
    "mcp-inspector": "npm/node_modules/.bin/mcp-inspector",
    "mcp-server-time": "upstreams/bin/mcp-server-time",
    "mcp-server-everything": "everything/node_modules/.bin/mcp-server-everything",
}
SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "samples"


def find(name):
    """The path of a tool, or None. "samples" is the folder of real session logs beside the checkout."""
    if name == "samples":
        path = SAMPLES
    elif name in _INSTALLED:
        path = ROOT / _INSTALLED[name]
    else:
        return (found := shutil.which(name)) and Path(found)
    return path if path.exists() else None


if __name__ == "__main__":
    print(ROOT)
