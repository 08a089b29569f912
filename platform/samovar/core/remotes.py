"""One name for a git remote, however it is reached."""

import re
from urllib.parse import urlsplit

_SCP_STYLE = re.compile(r"(?:[^@/\s]+@)?(?P<host>[^:/\\\s]{2,}):(?!//)(?P<path>.+)")


def remote_key(url: str) -> str:
    """``host/owner/name`` for an HTTP or SSH remote, and "" for anything else.

    The port and any sub-path are left out, since they differ between HTTP and SSH on the same forge.
    """
    url = url.strip()
    if scp := _SCP_STYLE.fullmatch(url):
        url = f"ssh://{scp['host']}/{scp['path']}"
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    path = parts.path.strip("/").removesuffix(".git")
    if not parts.hostname or not path:
        return ""
    return "/".join([parts.hostname, *path.split("/")[-2:]]).lower()
