"""The end of an Actions job's log, without its noise and its secrets."""

import re
from collections import deque

from gitea_agent.forge import actions
from gitea_agent.forge.repository import Forge
from samovar.core.masking import MASK, mask
from samovar.core.text import storable

LOG_LINES = 200
LOG_LENGTH = 16_000
LONGEST_LINE = 1000
_NOISE = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]")
_KEY_START = re.compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----\W*$")
#: Its material, which is short on the last line, and the headers of an encrypted one.
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{40}|^\W*(?:[A-Za-z0-9+/]{4})*(?:\w{2,3}=+)?\W*$|Proc-Type:|DEK-Info:|Version:")


def tail(forge: Forge, job_id: int, skip_lines: int = 0) -> tuple[str, int]:
    """The text, and how many lines the whole log has."""
    last: deque[str] = deque(maxlen=LOG_LINES + skip_lines)
    total, in_a_key = 0, False
    for raw in actions.log_lines(forge, job_id):
        # A private key has many lines, and its first may be outside the part that is read.
        line = _NOISE.sub("", raw[:LONGEST_LINE])
        in_a_key = bool(_KEY_START.search(line) or (in_a_key and _KEY_LINE.search(line)))
        last.append(MASK if in_a_key else line)
        total += 1
    text = storable("\n".join(list(last)[: max(0, len(last) - skip_lines)]))
    lines = mask(text, forge.repository.instance.known_secrets)
    return lines[-LOG_LENGTH:], total
